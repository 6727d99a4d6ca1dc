# Four pods that start together or not at all. Apply it once the allocator of queue.yaml is Ready.
apiVersion: batch/v1
kind: Job
metadata: {name: train, namespace: training}
spec:
  parallelism: 4
  completions: 4
  completionMode: Indexed
  backoffLimit: 0
  template:
    metadata:
      annotations:
        fleetshare.dev/min-pods: "4"
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: registry.example.com/train
          resources:
            requests: {cpu: 2, memory: 8Gi}
            limits: {nvidia.com/gpu: 1}
