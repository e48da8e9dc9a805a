# Written by launch/generate.
apiVersion: batch/v1
kind: Job
metadata:
  name: backtranslate
  labels:
    app.kubernetes.io/name: lockstep
    app.kubernetes.io/instance: backtranslate
spec:
  completionMode: Indexed
  completions: 8
  parallelism: 8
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
        app.kubernetes.io/instance: backtranslate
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
        image: "lockstep:0.1.0-gpu"
        command:
        - python
        - -m
        - app.main
        args:
        - backtranslate
        - --output_dir=/mnt/runs/de-en
        - --input=/mnt/text/news.de.gz
        - --output=/mnt/text/news.jsonl
        - --sampling=true
        - "--shard=$(JOB_COMPLETION_INDEX)/8"
        env:
        - name: TF_NUM_INTRAOP_THREADS
          value: "4"
        - name: LOCKSTEP_GPUS
          value: "1"
        - name: JOB_COMPLETION_INDEX
          valueFrom:
            fieldRef:
              fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"
        resources:
          requests:
            cpu: "4"
            memory: "16Gi"
          limits:
            memory: "16Gi"
            nvidia.com/gpu: 1
        volumeMounts:
        - name: storage
          mountPath: /mnt
        - name: shared-memory
          mountPath: /dev/shm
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
      - name: shared-memory
        emptyDir:
          medium: Memory
