# What the four Deployments have in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every-service
spec:
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      automountServiceAccountToken: false
      # Kubernetes would add RELAY_* variables of its own, named after the Services.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      # No fsGroup: Kubernetes would change the group of every file on the media volume.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: relay
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: relay
          envFrom:
            - configMapRef:
                name: relay
          env:
            - name: RELAY_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: relay, key: database-url}
            - name: RELAY_SERVICE_TOKEN
              valueFrom:
                secretKeyRef: {name: relay, key: service-token}
            - name: RELAY_SECRET_KEYS
              valueFrom:
                secretKeyRef: {name: relay, key: secret-keys}
          ports:
            - {name: grpc, containerPort: 8788}
            - {name: metrics, containerPort: 9090}
          # Ten minutes, since a migration runs before the port opens.
          startupProbe:
            grpc: {port: 8788}
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 600
          readinessProbe:
            grpc: {port: 8788}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
          # Fails when a listener has died, but not while draining or while the database is away.
          livenessProbe:
            grpc: {port: 8788, service: liveness}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
