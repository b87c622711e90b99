apiVersion: apps/v1
kind: Deployment
metadata:
  name: greywatch
  namespace: greywatch
spec:
  strategy:
    # With no card to spare, a new pod can start only once an old one has gone. The sensors spool meanwhile.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
  template:
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: service
          image: greywatch-cuda
          env:
            - {name: GREYWATCH_DEVICE, value: cuda}
          resources:
            requests: {memory: 2Gi}
            limits: {memory: 6Gi, nvidia.com/gpu: 1}
