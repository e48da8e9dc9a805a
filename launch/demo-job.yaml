# Written by launch/generate.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: demo
  labels:
    app.kubernetes.io/name: lockstep
    app.kubernetes.io/instance: demo
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: lockstep
      app.kubernetes.io/instance: demo
  policyTypes:
  - Ingress
  ingress:
  - from:
    - podSelector:
        matchLabels:
          app.kubernetes.io/name: lockstep
          app.kubernetes.io/instance: demo
---
apiVersion: v1
kind: Service
metadata:
  name: demo
  labels:
    app.kubernetes.io/name: lockstep
    app.kubernetes.io/instance: demo
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: lockstep
    app.kubernetes.io/instance: demo
  ports:
  - name: tfjob-port
    port: 2222
---
apiVersion: batch/v1
kind: Job
metadata:
  name: demo
  labels:
    app.kubernetes.io/name: lockstep
    app.kubernetes.io/instance: demo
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
        app.kubernetes.io/instance: demo
        sidecar.istio.io/inject: 'false'
      annotations:
        sidecar.istio.io/inject: 'false'
    spec:
      restartPolicy: Never
      subdomain: demo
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
        - train
        - --download=demo
        - --output_dir=/mnt/runs/demo
        - --vocab_size=1000
        - --encoder_layers=2
        - --decoder_layers=2
        - --hidden_size=64
        - --filter_size=256
        - --num_heads=4
        - --batch_tokens=1024
        - --schedule=linear
        - --warmup_steps=40
        - --decay_share=0.7
        - --learning_rate=0.006
        - --muon_learning_rate=0.015
        - --train_steps=600
        - --log_every=50
        - --eval_every=200
        - --data_processes=2
        - --download_dir=/mnt/downloads
        env:
        - name: TF_NUM_INTRAOP_THREADS
          value: "2"
        - name: JOB_COMPLETION_INDEX
          valueFrom:
            fieldRef:
              fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"
        - name: TF_CONFIG
          value: '{"cluster": {"worker": ["demo-0.demo:2222", "demo-1.demo:2222"], "evaluator": ["demo-evaluator-0.demo:2222"]}, "task": {"type": "worker", "index": $(JOB_COMPLETION_INDEX)}}'
        ports:
        - name: tfjob-port
          containerPort: 2222
        resources:
          requests:
            cpu: "2"
            memory: "4Gi"
          limits:
            memory: "4Gi"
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
---
apiVersion: batch/v1
kind: Job
metadata:
  name: demo-evaluator
  labels:
    app.kubernetes.io/name: lockstep
    app.kubernetes.io/instance: demo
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
        app.kubernetes.io/instance: demo
        sidecar.istio.io/inject: 'false'
      annotations:
        sidecar.istio.io/inject: 'false'
    spec:
      restartPolicy: Never
      subdomain: demo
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
        - train
        - --download=demo
        - --output_dir=/mnt/runs/demo
        - --vocab_size=1000
        - --encoder_layers=2
        - --decoder_layers=2
        - --hidden_size=64
        - --filter_size=256
        - --num_heads=4
        - --batch_tokens=1024
        - --schedule=linear
        - --warmup_steps=40
        - --decay_share=0.7
        - --learning_rate=0.006
        - --muon_learning_rate=0.015
        - --train_steps=600
        - --log_every=50
        - --eval_every=200
        - --data_processes=2
        - --download_dir=/mnt/downloads
        env:
        - name: TF_NUM_INTRAOP_THREADS
          value: "2"
        - name: JOB_COMPLETION_INDEX
          valueFrom:
            fieldRef:
              fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"
        - name: TF_CONFIG
          value: '{"cluster": {"worker": ["demo-0.demo:2222", "demo-1.demo:2222"], "evaluator": ["demo-evaluator-0.demo:2222"]}, "task": {"type": "evaluator", "index": $(JOB_COMPLETION_INDEX)}}'
        ports:
        - name: tfjob-port
          containerPort: 2222
        resources:
          requests:
            cpu: "2"
            memory: "4Gi"
          limits:
            memory: "4Gi"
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
