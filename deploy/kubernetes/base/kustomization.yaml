# Needs the Secret `greywatch`, which is made by hand and never committed. See docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: greywatch
resources:
  - namespace.yaml
  - service.yaml
  - sensor.yaml
images:
  # A name that can never resolve, so that nobody else's image is pulled. Put your registry here.
  - name: greywatch
    newName: registry.invalid/greywatch
    newTag: cpu
# Any setting may be added to these. A change rolls the pods.
configMapGenerator:
  - name: greywatch-service
    literals:
      - GREYWATCH_EVE_LOG=-
  - name: greywatch-sensor
    literals:
      - GREYWATCH_URL=http://greywatch:8000
