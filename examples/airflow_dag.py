"""An Airflow task that waits in a queue. By default it gives up after 120 s with no node."""

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.sdk import DAG
from kubernetes.client import V1ResourceRequirements

with DAG("training"):
    train = KubernetesPodOperator(
        task_id="train",
        namespace="training",
        image="registry.k8s.io/pause:3.10",
        container_resources=V1ResourceRequirements(limits={"nvidia.com/gpu": "1"}),
        schedule_timeout_seconds=7 * 24 * 3600,
        retries=3,  # nothing else makes its pod again after an eviction
    )
