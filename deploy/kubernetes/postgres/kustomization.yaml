# One PostgreSQL server with no backups, for a cluster that has none. Apply it beside `base` or `gpu`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: greywatch
resources:
  - postgres.yaml
