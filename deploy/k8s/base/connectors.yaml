apiVersion: apps/v1
kind: Deployment
metadata:
  name: relay-connectors
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: connectors
  template:
    metadata:
      labels:
        app.kubernetes.io/component: connectors
    spec:
      containers:
        - name: relay
          image: relay
          args: [serve, connectors]
          resources:
            requests: {cpu: 200m, memory: 256Mi}
            limits: {memory: 2Gi}
---
# Headless, so that callers see every replica and spread their calls.
apiVersion: v1
kind: Service
metadata:
  name: relay-connectors
spec:
  clusterIP: None
  # gRPC finds out for itself who answers. After a name with no address it waits up to two minutes.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/component: connectors
  ports:
    - {name: grpc, port: 8788, targetPort: grpc}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: relay-connectors
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: connectors
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: relay-connectors
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/component: connectors
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - {key: app.kubernetes.io/name, operator: In, values: [relay]}
              - {key: app.kubernetes.io/component, operator: In, values: [gateway, trigger, executor]}
      ports:
        - port: grpc
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: metrics
