# For trying Relay on a cluster of one node. It brings its own PostgreSQL, with no backup or failover.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: relay

resources:
  - ../../base
  - postgres.yaml

images:
  - name: relay
    newTag: 0.1.0

configMapGenerator:
  - name: relay
    behavior: merge
    literals:
      # Where `kubectl port-forward service/relay-gateway 8787` puts it.
      - RELAY_PUBLIC_URL=http://localhost:8787

patches:
  # Pods on one node can share a ReadWriteOnce volume, which any storage class offers.
  - target:
      kind: PersistentVolumeClaim
    patch: |-
      - {op: replace, path: /spec/accessModes, value: [ReadWriteOnce]}
      - {op: replace, path: /spec/resources/requests/storage, value: 10Gi}
  # These volumes are new and empty, so they can be given to Relay's group.
  - target:
      kind: Deployment
    patch: |-
      - {op: add, path: /spec/template/spec/securityContext/fsGroup, value: 10001}
      - {op: add, path: /spec/template/spec/securityContext/fsGroupChangePolicy, value: OnRootMismatch}
