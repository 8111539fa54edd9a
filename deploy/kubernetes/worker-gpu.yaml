apiVersion: apps/v1
kind: Deployment
metadata:
  name: ugprompt-worker-gpu
spec:
  selector:
    matchLabels: { app: ugprompt-worker-gpu }
  template:
    metadata:
      labels: { app: ugprompt-worker-gpu }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would add variables that start with UGPROMPT_
      terminationGracePeriodSeconds: 35 # longer than UGPROMPT_DRAIN_SECONDS
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
      containers:
        - name: ugprompt
          image: ugprompt-cuda
          command: [ugprompt-server, worker]
          envFrom:
            - secretRef: { name: ugprompt }
          env:
            - { name: UGPROMPT_WORKER_QUEUES, value: gpu }
            - { name: UGPROMPT_DEVICE, value: cuda }
            - { name: UGPROMPT_MAX_JOB_BYTES, value: 14GiB }
            - { name: OMP_NUM_THREADS, value: "2" }
          resources:
            requests: { cpu: "2", memory: 8Gi }
            limits: { memory: 16Gi, nvidia.com/gpu: "1" }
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
  name: ugprompt-worker-gpu
spec:
  scaleTargetRef: { name: ugprompt-worker-gpu }
  minReplicaCount: 0
  maxReplicaCount: 4
  pollingInterval: 10
  triggers:
    # The database knows the queue; Redis does not. Running jobs count, so that their workers stay.
    - type: postgresql
      metadata:
        connectionFromEnv: UGPROMPT_DATABASE_URL
        query: SELECT count(*) FROM jobs WHERE queue = 'gpu' AND status IN ('queued', 'running')
        targetQueryValue: "1"
