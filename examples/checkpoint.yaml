# A Job that saves its work when it gets notice of an eviction or is stopped, and carries on from there.
apiVersion: batch/v1
kind: Job
metadata: {name: checkpointing, namespace: training}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: python:3.13-slim
          workingDir: /work
          resources:
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: work, mountPath: /work/saved}
            - {name: notice, mountPath: /work/notice}
          command:
            - python
            - -c
            - |
              import pathlib, signal, sys, threading, time
              # Without a handler, a container's first process ignores SIGTERM and holds its GPUs until it is killed.
              stop = threading.Event()
              signal.signal(signal.SIGTERM, lambda *_: stop.set())
              saved, notice = pathlib.Path("saved/step"), pathlib.Path("notice/evict-at")
              for step in range(int(saved.read_text()) if saved.exists() else 0, 100_000):
                  time.sleep(0.1)  # in place of a step of training
                  # It goes on meanwhile, since a notice can be withdrawn.
                  if (stopping := stop.is_set()) or notice.read_text():
                      saved.with_suffix(".new").write_text(str(step + 1))
                      saved.with_suffix(".new").replace(saved)
                  if stopping:
                      sys.exit(1)  # 0 could count as done
      volumes:
        - name: work
          persistentVolumeClaim: {claimName: checkpoints}
        - name: notice
          downwardAPI:
            items:
              - path: evict-at
                fieldRef: {fieldPath: "metadata.annotations['fleetshare.dev/evict-at']"}
