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
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: demo
  labels:
    app.kubernetes.io/name: lockstep
    app.kubernetes.io/instance: demo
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
            app.kubernetes.io/instance: demo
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
    Evaluator:
      replicas: 1
      restartPolicy: ExitCode
      template:
        metadata:
          labels:
            app.kubernetes.io/name: lockstep
            app.kubernetes.io/instance: demo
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
