apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: greywatch-sensor
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: greywatch-sensor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: greywatch-sensor}
    spec:
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      enableServiceLinks: false
      automountServiceAccountToken: false
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - {operator: Exists, effect: NoSchedule}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # The volume hides the code that was compiled into the image.
        - name: compiled-code
          image: greywatch
          command: [cp, -R, /var/cache/greywatch/., /cache]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /cache}
      containers:
        - name: sensor
          image: greywatch
          command: [greywatch-sensor]
          envFrom:
            - configMapRef: {name: greywatch-sensor}
          env:
            - name: GREYWATCH_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: GREYWATCH_TOKEN
              valueFrom: {secretKeyRef: {name: greywatch, key: send-token}}
            - name: GREYWATCH_METRICS
              value: 127.0.0.1:9587
          startupProbe:
            httpGet: {host: 127.0.0.1, port: 9587, path: /metrics}
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: 9587, path: /metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            # A user other than root gets NET_RAW only from a file capability, which `false` would void.
            allowPrivilegeEscalation: true
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [NET_RAW]}
          volumeMounts:
            - {name: spool, mountPath: /var/lib/greywatch}
            - {name: cache, mountPath: /var/cache/greywatch}
      volumes:
        - {name: spool, emptyDir: {sizeLimit: 2Gi}} # above --spool-mb, or a full spool would evict the pod
        - {name: cache, emptyDir: {sizeLimit: 256Mi}}
