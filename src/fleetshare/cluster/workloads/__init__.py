"""The kinds of workload: which pods belong together, and how they start and go.

Each kind has an adapter, in the terms of `adapters.py`, that reads its object: `batch.py`, `jobsets.py`,
`kubeflow.py`, `ray.py`, `spark.py` and `leader_worker_sets.py`. It gives the job's make-up, in the terms of
`layouts.py`, with the pods that `templates.py` foresees. `table.py` lists the kinds, beside those that an
admin adds, whose size `counts.py` reads.

`owners.py` keeps what the adapters have read, and `lookups.py` reads an owner that the watch has yet to
bring. `suspension.py` suspends and resumes one, and `losses.py` says what the loss of a pod does to its job.
`job_controller.py` judges whether Kubernetes has seen our change to a batch Job.

`deployments.py` spots a rolling update, and `surge.py` lets the pods that replace others, in an update or a
drain, pass the share.
"""
