apiVersion: v1
kind: Namespace
metadata:
  name: tracelake
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# Give this account your cloud's role for the bucket, as with the annotation eks.amazonaws.com/role-arn.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tracelake
automountServiceAccountToken: false
---
# Its name resolves to every pod of every role, for Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: tracelake-metrics
spec:
  clusterIP: None
  # A server that is not ready is the one to watch.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: tracelake
  ports:
    - { name: http, port: 4318 }
