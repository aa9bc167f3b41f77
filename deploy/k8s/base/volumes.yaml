# The facility's files.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: relay-media
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 1Ti
---
# Jobs' working folders. Shared, because a job may go on in another pod.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: relay-scratch
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 200Gi
