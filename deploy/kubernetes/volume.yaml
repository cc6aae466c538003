# The project's folder: model versions, vectors and images. Every replica writes to it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: fewlabel-project
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 20Gi
