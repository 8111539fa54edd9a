apiVersion: apps/v1
kind: Deployment
metadata:
  name: ugprompt-api
spec:
  replicas: 2
  selector:
    matchLabels: { app: ugprompt-api }
  template:
    metadata:
      labels: { app: ugprompt-api }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would add variables that start with UGPROMPT_
      terminationGracePeriodSeconds: 35 # longer than UGPROMPT_DRAIN_SECONDS
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: ugprompt
          image: ugprompt
          command: [ugprompt-server, serve, --host, 0.0.0.0, --port, "8000", --workers, "2"]
          envFrom:
            - secretRef: { name: ugprompt }
          env:
            - { name: UGPROMPT_MAX_CACHE_BYTES, value: 1GiB }
          resources:
            requests: { cpu: "2", memory: 4Gi }
            limits: { memory: 16Gi }
          ports:
            - { name: http, containerPort: 8000 }
          # Not /readyz, which needs the database: /predict goes on serving without it.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            preStop:
              exec: { command: [sleep, "5"] } # until the Service has stopped sending requests
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data } # only scratch files
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: data, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: ugprompt-api
spec:
  selector: { app: ugprompt-api }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ugprompt-api
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: ugprompt-api }
