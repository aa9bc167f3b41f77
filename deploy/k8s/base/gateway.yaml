apiVersion: apps/v1
kind: Deployment
metadata:
  name: relay-gateway
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: gateway
  template:
    metadata:
      labels:
        app.kubernetes.io/component: gateway
    spec:
      containers:
        - name: relay
          image: relay
          args: [serve, gateway]
          env:
            - {name: RELAY_HTTP, value: "0.0.0.0:8787"}
            - {name: RELAY_HOOKS, value: "0.0.0.0:8789"}
            - {name: RELAY_TRIGGER_ADDRESS, value: "dns:///relay-trigger:8788"}
            - {name: RELAY_EXECUTOR_ADDRESS, value: "dns:///relay-executor:8788"}
            - {name: RELAY_CONNECTORS_ADDRESS, value: "dns:///relay-connectors:8788"}
            - name: RELAY_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: relay, key: admin-token, optional: true}
          ports:
            - {name: http, containerPort: 8787}
            - {name: hooks, containerPort: 8789}
          lifecycle:
            # Proxies go on sending requests for a moment after a pod has left its Service.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 100m, memory: 192Mi}
            limits: {memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: relay-gateway
spec:
  selector:
    app.kubernetes.io/component: gateway
  ports:
    - {name: http, port: 8787, targetPort: http}
    - {name: grpc, port: 8788, targetPort: grpc}
    - {name: hooks, port: 8789, targetPort: hooks}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: relay-gateway
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: gateway
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: relay-gateway
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/component: gateway
  policyTypes: [Ingress]
  ingress:
    # From anywhere: the gateway checks who is calling.
    - ports:
        - port: http
        - port: grpc
        - port: hooks
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: metrics
