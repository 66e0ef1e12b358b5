apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pg2search
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: pg2search
