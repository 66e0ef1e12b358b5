apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
nameSuffix: -books
labels:
  - pairs: { app.kubernetes.io/instance: books }
    includeSelectors: true
configMapGenerator:
  - { name: pg2search-schema, behavior: replace, files: [schema.json] }
patches:
  - target: { kind: Deployment }
    patch: '[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--name=books"}]'
