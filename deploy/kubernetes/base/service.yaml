apiVersion: apps/v1
kind: Deployment
metadata:
  name: greywatch
spec:
  # No `replicas`: the autoscaler owns that number, and applying this file again would reset it.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: greywatch}
  template:
    metadata:
      labels: {app.kubernetes.io/name: greywatch}
    spec:
      # Or the Service `greywatch` would set GREYWATCH_PORT=tcp://..., which is also the setting --port.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45 # the stop delay, and 30 s for the requests in flight
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: greywatch}
      containers:
        - name: service
          image: greywatch
          command: [greywatch, serve]
          envFrom:
            - configMapRef: {name: greywatch-service}
          env:
            - name: GREYWATCH_STOP_DELAY # keeps serving until the pod has left every node's routes
              value: "5"
            - name: GREYWATCH_DATABASE
              valueFrom: {secretKeyRef: {name: greywatch, key: database}}
            - name: GREYWATCH_SEND_TOKEN
              valueFrom: {secretKeyRef: {name: greywatch, key: send-token}}
            - name: GREYWATCH_READ_TOKEN
              valueFrom: {secretKeyRef: {name: greywatch, key: read-token}}
            - name: GREYWATCH_ADMIN_TOKEN
              valueFrom: {secretKeyRef: {name: greywatch, key: admin-token}}
            - name: GREYWATCH_WEBHOOK
              valueFrom: {secretKeyRef: {name: greywatch, key: webhook, optional: true}}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          # A database that is down makes a pod unready, and is no reason to restart it.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/greywatch}
            - {name: cache, mountPath: /var/cache/greywatch}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: home, emptyDir: {sizeLimit: 64Mi}}
        - {name: cache, emptyDir: {sizeLimit: 256Mi}}
        - {name: tmp, emptyDir: {sizeLimit: 1Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: greywatch
spec:
  selector: {app.kubernetes.io/name: greywatch}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: greywatch
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: greywatch}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: greywatch
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: greywatch}
