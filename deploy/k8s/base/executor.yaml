apiVersion: apps/v1
kind: Deployment
metadata:
  name: relay-executor
spec:
  # No replicas here: each apply would undo the autoscaler's choice.
  selector:
    matchLabels:
      app.kubernetes.io/component: executor
  template:
    metadata:
      labels:
        app.kubernetes.io/component: executor
    spec:
      containers:
        - name: relay
          image: relay
          args: [serve, executor]
          env:
            - {name: RELAY_CONNECTORS_ADDRESS, value: "dns:///relay-connectors:8788"}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 8Gi}
---
# Both metrics come from Prometheus through an adapter. Without one, minReplicas run.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: relay-executor
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: relay-executor}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    # External, because every executor reports the length of the one queue.
    - type: External
      external:
        metric: {name: relay_jobs_queued}
        target: {type: AverageValue, averageValue: "32"}
    # Keeps busy executors when the queue is empty. Three quarters of the job_cap setting.
    - type: Pods
      pods:
        metric: {name: relay_jobs_running}
        target: {type: AverageValue, averageValue: "48"}
  behavior:
    scaleDown:
      # A step that outlasts the grace period is broken off, so executors leave slowly.
      stabilizationWindowSeconds: 600
      policies:
        - {type: Pods, value: 1, periodSeconds: 300}
---
# Headless, so that callers see every replica and spread their calls.
apiVersion: v1
kind: Service
metadata:
  name: relay-executor
spec:
  clusterIP: None
  # gRPC finds out for itself who answers. After a name with no address it waits up to two minutes.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/component: executor
  ports:
    - {name: grpc, port: 8788, targetPort: grpc}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: relay-executor
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: executor
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: relay-executor
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/component: executor
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - {key: app.kubernetes.io/name, operator: In, values: [relay]}
              - {key: app.kubernetes.io/component, operator: In, values: [gateway, trigger]}
      ports:
        - port: grpc
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: metrics
