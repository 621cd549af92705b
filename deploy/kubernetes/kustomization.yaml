# kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, disruption-budget.yaml]
images:
  - name: rearm
    newName: registry.example.com/rearm # where you pushed the image
    newTag: 0.2.0
# The map's name carries a hash of the file, so new settings restart the pods.
configMapGenerator:
  - name: rearm
    files: [rearm.toml]
