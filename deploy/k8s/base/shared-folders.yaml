# For the services that read and write files. A path must mean the same in all of them.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shared-folders
spec:
  template:
    spec:
      containers:
        - name: relay
          env:
            - {name: RELAY_SCRATCH, value: /scratch}
          volumeMounts:
            - {name: media, mountPath: /media}
            - {name: scratch, mountPath: /scratch}
      volumes:
        - name: media
          persistentVolumeClaim: {claimName: relay-media}
        - name: scratch
          persistentVolumeClaim: {claimName: relay-scratch}
