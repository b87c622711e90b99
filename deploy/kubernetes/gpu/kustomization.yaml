# The service on NVIDIA GPUs, one to a replica. The sensors keep the small image.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - path: service.yaml
  - target: {kind: HorizontalPodAutoscaler}
    patch: |-
      - {op: replace, path: /spec/minReplicas, value: 1}
      - {op: replace, path: /spec/maxReplicas, value: 2}
images:
  - name: greywatch-cuda
    newName: registry.invalid/greywatch
    newTag: cuda
