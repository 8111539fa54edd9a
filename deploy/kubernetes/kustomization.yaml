# Needs KEDA, and a Secret named ugprompt: see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - api.yaml
  - worker-cpu.yaml
  - worker-gpu.yaml
images:
  - name: ugprompt
    newName: registry.example.com/ugprompt
    newTag: 0.1.0
  - name: ugprompt-cuda
    newName: registry.example.com/ugprompt
    newTag: 0.1.0-cuda
