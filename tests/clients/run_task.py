"""Run the example's task with Airflow's own provider: `run_task.py DAG NAMESPACE [--without-recipe]`."""

import os
import runpy
import sys
from unittest.mock import MagicMock

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator

task = runpy.run_path(sys.argv[1])["train"]
usual = KubernetesPodOperator(task_id="usual")
print("default", usual.schedule_timeout_seconds, flush=True)
task.startup_timeout_seconds = 2  # which stands for the default
if "--without-recipe" in sys.argv:
    task.schedule_timeout_seconds = task.startup_timeout_seconds
task.namespace, task.kubernetes_conn_id, task.in_cluster = sys.argv[2], None, False
task.config_file, task.get_logs, task.startup_check_interval_seconds = os.environ["KUBECONFIG"], False, 0.2
instance = MagicMock(dag_id="training", task_id="train", map_index=-1, try_number=1)
try:
    task.execute({"ti": instance, "run_id": "run", "dag": task.dag, "task": task})
except Exception as error:
    sys.exit(repr(error.__context__ or error))
