# For a PostgreSQL that you run. Replace every name that ends in .example, here and in editor-ingress.yaml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: relay

resources:
  - ../../base
  # Leave this out to expose /hooks and /iconik alone.
  - editor-ingress.yaml

images:
  - name: relay
    newName: registry.example/relay
    newTag: 0.1.0

configMapGenerator:
  - name: relay
    behavior: merge
    literals:
      - RELAY_PUBLIC_URL=https://editor.relay.example
      - RELAY_HOOKS_URL=https://hooks.relay.example
      # The ingress controller's addresses or network, such as 10.42.7.0/24. Left empty, the audit log
      # shows the controller's address for everyone.
      - RELAY_TRUSTED_PROXIES=

patches:
  - target:
      kind: Ingress
      name: relay-hooks
    patch: |-
      - {op: replace, path: /spec/rules/0/host, value: hooks.relay.example}
      - {op: add, path: /spec/tls, value: [{hosts: [hooks.relay.example], secretName: relay-hooks-tls}]}
  - target:
      kind: PersistentVolumeClaim
    patch: |-
      - {op: add, path: /spec/storageClassName, value: shared-storage.example}
