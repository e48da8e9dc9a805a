# Written by launch/generate.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: wmt14
  labels:
    app.kubernetes.io/name: lockstep
    app.kubernetes.io/instance: wmt14
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: lockstep
      app.kubernetes.io/instance: wmt14
  policyTypes:
  - Ingress
  ingress:
  - from:
    - podSelector:
        matchLabels:
          app.kubernetes.io/name: lockstep
          app.kubernetes.io/instance: wmt14
---
apiVersion: v1
kind: Service
metadata:
  name: wmt14
  labels:
    app.kubernetes.io/name: lockstep
    app.kubernetes.io/instance: wmt14
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: lockstep
    app.kubernetes.io/instance: wmt14
  ports:
  - name: tfjob-port
    port: 2222
---
apiVersion: batch/v1
kind: Job
metadata:
  name: wmt14
  labels:
    app.kubernetes.io/name: lockstep
    app.kubernetes.io/instance: wmt14
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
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
  successPolicy:
    rules:
    - succeededIndexes: "0"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: lockstep
        app.kubernetes.io/instance: wmt14
        sidecar.istio.io/inject: 'false'
      annotations:
        sidecar.istio.io/inject: 'false'
    spec:
      restartPolicy: Never
      subdomain: wmt14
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
      tolerations:
      - key: nvidia.com/gpu
        effect: NoSchedule
        operator: Exists
      containers:
      - name: tensorflow
        image: "lockstep:0.1.0-gpu"
        command:
        - python
        - -m
        - app.main
        args:
        - train
        - --vocab_size=32768
        - --encoder_layers=6
        - --decoder_layers=6
        - --hidden_size=512
        - --filter_size=2048
        - --num_heads=8
        - --activation=relu
        - --positions=sinusoid
        - --dropout=0.1
        - --attention_dropout=0.1
        - --activation_dropout=0.1
        - --label_smoothing=0.1
        - --batch_tokens=24576
        - --micro_batches=8
        - --precision=bfloat16
        - --optimizer=adam
        - --learning_rate=0.00099
        - --adam_beta2=0.997
        - --adam_epsilon=1e-09
        - --schedule=inverse_sqrt
        - --warmup_steps=8000
        - --train_steps=100000
        - --eval_every=2000
        - --checkpoint_every=2000
        - --download=wmt14
        - --source_lang=en
        - --target_lang=de
        - "--data_dir=s3://lockstep/data/wmt14"
        - "--output_dir=s3://lockstep/runs/wmt14"
        - --data_processes=8
        env:
        - name: TF_NUM_INTRAOP_THREADS
          value: "8"
        - name: LOCKSTEP_GPUS
          value: "4"
        - name: XDG_CACHE_HOME
          value: /var/cache/lockstep
        - name: JOB_COMPLETION_INDEX
          valueFrom:
            fieldRef:
              fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"
        - name: TF_CONFIG
          value: '{"cluster": {"worker": ["wmt14-0.wmt14:2222", "wmt14-1.wmt14:2222"], "evaluator": ["wmt14-evaluator-0.wmt14:2222"]}, "task": {"type": "worker", "index": $(JOB_COMPLETION_INDEX)}}'
        envFrom:
        - secretRef:
            name: lockstep-bucket
        ports:
        - name: tfjob-port
          containerPort: 2222
        resources:
          requests:
            cpu: "8"
            memory: "32Gi"
          limits:
            memory: "32Gi"
            nvidia.com/gpu: 4
        volumeMounts:
        - name: cache
          mountPath: /var/cache/lockstep
        - name: shared-memory
          mountPath: /dev/shm
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
        terminationMessagePolicy: FallbackToLogsOnError
      volumes:
      - name: cache
        emptyDir: {}
      - name: shared-memory
        emptyDir:
          medium: Memory
---
apiVersion: batch/v1
kind: Job
metadata:
  name: wmt14-evaluator
  labels:
    app.kubernetes.io/name: lockstep
    app.kubernetes.io/instance: wmt14
spec:
  completionMode: Indexed
  completions: 1
  parallelism: 1
  backoffLimitPerIndex: 2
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
        app.kubernetes.io/instance: wmt14
        sidecar.istio.io/inject: 'false'
      annotations:
        sidecar.istio.io/inject: 'false'
    spec:
      restartPolicy: Never
      subdomain: wmt14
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
      tolerations:
      - key: nvidia.com/gpu
        effect: NoSchedule
        operator: Exists
      containers:
      - name: tensorflow
        image: "lockstep:0.1.0-gpu"
        command:
        - python
        - -m
        - app.main
        args:
        - train
        - --vocab_size=32768
        - --encoder_layers=6
        - --decoder_layers=6
        - --hidden_size=512
        - --filter_size=2048
        - --num_heads=8
        - --activation=relu
        - --positions=sinusoid
        - --dropout=0.1
        - --attention_dropout=0.1
        - --activation_dropout=0.1
        - --label_smoothing=0.1
        - --batch_tokens=24576
        - --micro_batches=8
        - --precision=bfloat16
        - --optimizer=adam
        - --learning_rate=0.00099
        - --adam_beta2=0.997
        - --adam_epsilon=1e-09
        - --schedule=inverse_sqrt
        - --warmup_steps=8000
        - --train_steps=100000
        - --eval_every=2000
        - --checkpoint_every=2000
        - --download=wmt14
        - --source_lang=en
        - --target_lang=de
        - "--data_dir=s3://lockstep/data/wmt14"
        - "--output_dir=s3://lockstep/runs/wmt14"
        - --data_processes=8
        env:
        - name: TF_NUM_INTRAOP_THREADS
          value: "8"
        - name: LOCKSTEP_GPUS
          value: "1"
        - name: XDG_CACHE_HOME
          value: /var/cache/lockstep
        - name: JOB_COMPLETION_INDEX
          valueFrom:
            fieldRef:
              fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"
        - name: TF_CONFIG
          value: '{"cluster": {"worker": ["wmt14-0.wmt14:2222", "wmt14-1.wmt14:2222"], "evaluator": ["wmt14-evaluator-0.wmt14:2222"]}, "task": {"type": "evaluator", "index": $(JOB_COMPLETION_INDEX)}}'
        envFrom:
        - secretRef:
            name: lockstep-bucket
        ports:
        - name: tfjob-port
          containerPort: 2222
        resources:
          requests:
            cpu: "8"
            memory: "32Gi"
          limits:
            memory: "32Gi"
            nvidia.com/gpu: 1
        volumeMounts:
        - name: cache
          mountPath: /var/cache/lockstep
        - name: shared-memory
          mountPath: /dev/shm
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
        terminationMessagePolicy: FallbackToLogsOnError
      volumes:
      - name: cache
        emptyDir: {}
      - name: shared-memory
        emptyDir:
          medium: Memory
