apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: relay-postgres
spec:
  serviceName: relay-postgres
  selector:
    matchLabels:
      app.kubernetes.io/name: relay-postgres
  template:
    metadata:
      labels:
        app.kubernetes.io/name: relay-postgres
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: postgres
          image: postgres:15-bookworm
          args: [-c, max_connections=200]
          env:
            - {name: POSTGRES_USER, value: relay}
            - {name: PGDATA, value: /var/lib/postgresql/data/relay}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: relay, key: postgres-password}
          ports:
            - {name: postgres, containerPort: 5432}
          readinessProbe:
            exec:
              command: [pg_isready, --host=127.0.0.1, --username=relay]
            periodSeconds: 5
          resources:
            requests: {cpu: 200m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: run, mountPath: /var/run/postgresql}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: run
          emptyDir: {}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 10Gi
---
apiVersion: v1
kind: Service
metadata:
  name: relay-postgres
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: relay-postgres
  ports:
    - {name: postgres, port: 5432, targetPort: postgres}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: relay-postgres
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: relay-postgres
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: relay
      ports:
        - port: postgres
