# The four services. An overlay adds a namespace, an image and a database.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - gateway.yaml
  - trigger.yaml
  - executor.yaml
  - connectors.yaml
  - volumes.yaml
  - ingress.yaml

labels:
  - pairs:
      app.kubernetes.io/name: relay
    includeSelectors: true

patches:
  - path: every-service.yaml
    target:
      kind: Deployment
  - path: shared-folders.yaml
    target:
      kind: Deployment
      name: relay-(trigger|executor|connectors)

configMapGenerator:
  - name: relay
    literals:
      - RELAY_GRPC=0.0.0.0:8788
      - RELAY_METRICS=0.0.0.0:9090
      - RELAY_LOG_FORMAT=json
      # Keep terminationGracePeriodSeconds in every-service.yaml at least 20 s above this.
      - RELAY_GRACE_SECONDS=20
