# `lockstep serve` for a run on the shared volume. Create its key first:
#   kubectl create secret generic lockstep-serve --from-file=api-key=FILE
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lockstep-serve
  labels:
    app.kubernetes.io/name: lockstep
    app.kubernetes.io/component: server
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: lockstep
      app.kubernetes.io/component: server
  template:
    metadata:
      labels:
        app.kubernetes.io/name: lockstep
        app.kubernetes.io/component: server
    spec:
      # The pause below, and then the 25 seconds that requests in flight have.
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: server
        image: "lockstep:0.1.0"
        command: [python, -m, app.main]
        args: [serve, --output_dir=/mnt/runs/demo, --host=0.0.0.0, --port=5000]
        env:
        - name: LOCKSTEP_API_KEY
          valueFrom:
            secretKeyRef:
              name: lockstep-serve
              key: api-key
        # One thread for each batch, because the pod sees all of the node's cores.
        - name: TF_NUM_INTRAOP_THREADS
          value: "1"
        ports:
        - name: http
          containerPort: 5000
        startupProbe:
          httpGet: {path: /healthz, port: http}
          periodSeconds: 2
          failureThreshold: 150
        readinessProbe:
          httpGet: {path: /healthz, port: http}
          timeoutSeconds: 5
        livenessProbe:
          httpGet: {path: /healthz, port: http}
          timeoutSeconds: 5
          failureThreshold: 6
        lifecycle:
          # The Service goes on sending requests for a moment after the pod is told to stop.
          preStop:
            sleep: {seconds: 5}
        resources:
          requests:
            cpu: "2"
            memory: 4Gi
          limits:
            memory: 4Gi
        volumeMounts:
        - name: storage
          mountPath: /mnt
          readOnly: true
        - name: scratch
          mountPath: /tmp
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        terminationMessagePolicy: FallbackToLogsOnError
      volumes:
      - name: storage
        persistentVolumeClaim:
          claimName: lockstep
      - name: scratch
        emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: lockstep-serve
  labels:
    app.kubernetes.io/name: lockstep
    app.kubernetes.io/component: server
spec:
  # A translated file is downloaded from the pod that made it.
  sessionAffinity: ClientIP
  selector:
    app.kubernetes.io/name: lockstep
    app.kubernetes.io/component: server
  ports:
  - name: http
    port: 80
    targetPort: http
