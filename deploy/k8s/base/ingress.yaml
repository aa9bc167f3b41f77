# Webhooks and Iconik clicks alone. The listener behind it serves neither the editor nor the API.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: relay-hooks
spec:
  rules:
    - host: hooks.relay.example
      http:
        paths:
          - path: /hooks
            pathType: Prefix
            backend:
              service:
                name: relay-gateway
                port: {name: hooks}
          - path: /iconik
            pathType: Prefix
            backend:
              service:
                name: relay-gateway
                port: {name: hooks}
