apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rearm
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: rearm
