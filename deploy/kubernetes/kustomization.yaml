# `kubectl apply -k deploy/kubernetes`, once the secret exists. See docs/replicas.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - volume.yaml
  - serve.yaml
