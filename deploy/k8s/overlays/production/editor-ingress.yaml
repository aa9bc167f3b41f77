# The editor and its API. Workflows run commands, so give it a class that only your own network reaches.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: relay-editor
spec:
  ingressClassName: internal.example
  tls:
    - hosts: [editor.relay.example]
      secretName: relay-editor-tls
  rules:
    - host: editor.relay.example
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: relay-gateway
                port: {name: http}
