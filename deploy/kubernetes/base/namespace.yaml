apiVersion: v1
kind: Namespace
metadata:
  name: greywatch
  labels:
    # The stricter levels forbid the sensor's host network and NET_RAW.
    pod-security.kubernetes.io/enforce: privileged
