"""The queue on a virtual clock, with a stand-in for the rest of Kubernetes.

`driver` runs the clock and carries out decisions, and `kube_scheduler` binds pods. On that, `forecast` plays
a snapshot forward, `estimates` plays it to the jobs' time limits, `dry_run` tries a queue on observed
tenants, and `trace` plays a history of jobs, which `scores` judges. `meter` stands in for the ledger.
"""
