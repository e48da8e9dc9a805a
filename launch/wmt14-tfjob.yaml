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
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: wmt14
  labels:
    app.kubernetes.io/name: lockstep
    app.kubernetes.io/instance: wmt14
spec:
  runPolicy:
    cleanPodPolicy: Running
  tfReplicaSpecs:
    Worker:
      replicas: 2
      restartPolicy: ExitCode
      template:
        metadata:
          labels:
            app.kubernetes.io/name: lockstep
            app.kubernetes.io/instance: wmt14
            sidecar.istio.io/inject: 'false'
          annotations:
            sidecar.istio.io/inject: 'false'
            cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
            karpenter.sh/do-not-disrupt: 'true'
        spec:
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
            - --data_dir=/mnt/data/wmt14
            - --output_dir=/mnt/runs/wmt14
            - --data_processes=8
            - --download_dir=/mnt/downloads
            env:
            - name: TF_NUM_INTRAOP_THREADS
              value: "8"
            - name: LOCKSTEP_GPUS
              value: "4"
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
    Evaluator:
      replicas: 1
      restartPolicy: ExitCode
      template:
        metadata:
          labels:
            app.kubernetes.io/name: lockstep
            app.kubernetes.io/instance: wmt14
            sidecar.istio.io/inject: 'false'
          annotations:
            sidecar.istio.io/inject: 'false'
            cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
            karpenter.sh/do-not-disrupt: 'true'
        spec:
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
            - --data_dir=/mnt/data/wmt14
            - --output_dir=/mnt/runs/wmt14
            - --data_processes=8
            - --download_dir=/mnt/downloads
            env:
            - name: TF_NUM_INTRAOP_THREADS
              value: "8"
            - name: LOCKSTEP_GPUS
              value: "1"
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
