apiVersion: apps/v1
kind: Deployment
metadata:
  name: ugprompt-worker-cpu
spec:
  selector:
    matchLabels: { app: ugprompt-worker-cpu }
  template:
    metadata:
      labels: { app: ugprompt-worker-cpu }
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
          command: [ugprompt-server, worker]
          envFrom:
            - secretRef: { name: ugprompt }
          env:
            - { name: UGPROMPT_WORKER_QUEUES, value: cpu }
            - { name: UGPROMPT_DEVICE, value: cpu }
            - { name: UGPROMPT_MAX_JOB_BYTES, value: 7GiB }
            - { name: OMP_NUM_THREADS, value: "2" }
          resources:
            requests: { cpu: "2", memory: 4Gi }
            limits: { memory: 8Gi } # above UGPROMPT_MAX_JOB_BYTES, so that a job fails, not the pod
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
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: ugprompt-worker-cpu
spec:
  scaleTargetRef: { name: ugprompt-worker-cpu }
  minReplicaCount: 1
  maxReplicaCount: 20
  pollingInterval: 10
  triggers:
    # The database knows the queue; Redis does not. Running jobs count, so that their workers stay.
    - type: postgresql
      metadata:
        connectionFromEnv: UGPROMPT_DATABASE_URL
        query: SELECT count(*) FROM jobs WHERE queue = 'cpu' AND status IN ('queued', 'running')
        targetQueryValue: "1"
