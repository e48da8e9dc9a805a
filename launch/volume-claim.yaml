# The one volume that all pods share, for corpora, datasets and runs.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: lockstep
spec:
  # Most default storage classes are disks for one node. Name one that is a shared file system with working locks.
  # storageClassName: nfs
  accessModes:
  - ReadWriteMany
  resources:
    requests:
      storage: 100Gi
