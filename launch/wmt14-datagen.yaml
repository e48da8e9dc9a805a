# Written by launch/generate.
apiVersion: batch/v1
kind: Job
metadata:
  name: wmt14-datagen
  labels:
    app.kubernetes.io/name: lockstep
    app.kubernetes.io/instance: wmt14-datagen
spec:
  completionMode: Indexed
  completions: 1
  parallelism: 1
  backoffLimitPerIndex: 20
  maxFailedIndexes: 0
  podFailurePolicy:
    rules:
    - action: Ignore
      onPodConditions:
      - type: DisruptionTarget
        status: 'True'
    - action: FailJob
      onExitCodes:
        containerName: tensorflow
        operator: In
        values:
        - 1
        - 2
  podReplacementPolicy: Failed
  template:
    metadata:
      labels:
        app.kubernetes.io/name: lockstep
        app.kubernetes.io/instance: wmt14-datagen
        sidecar.istio.io/inject: 'false'
      annotations:
        sidecar.istio.io/inject: 'false'
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 120
      shareProcessNamespace: true
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: tensorflow
        image: "lockstep:0.1.0"
        command:
        - python
        - -m
        - app.main
        args:
        - datagen
        - --vocab_size=32768
        - --download=wmt14
        - --source_lang=en
        - --target_lang=de
        - --data_dir=/mnt/data/wmt14
        - --data_processes=16
        - --download_dir=/mnt/downloads
        env:
        - name: TF_NUM_INTRAOP_THREADS
          value: "16"
        resources:
          requests:
            cpu: "16"
            memory: "16Gi"
          limits:
            memory: "16Gi"
        volumeMounts:
        - name: storage
          mountPath: /mnt
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
        terminationMessagePolicy: FallbackToLogsOnError
      volumes:
      - name: storage
        persistentVolumeClaim:
          claimName: lockstep
