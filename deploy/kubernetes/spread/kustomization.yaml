# Two deployments on one database, each with its own indices and, through --name, its own slot.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [books, authors]
