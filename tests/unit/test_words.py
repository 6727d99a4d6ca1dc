from types import SimpleNamespace

import pytest

from fleetshare.engine import resources, words
from fleetshare.report import jobs_table
from tests.helpers import GPU


@pytest.mark.parametrize(
    ("amounts", "said"),
    [
        ({}, "nothing"),
        ({"memory": "6Gi", "cpu": "1500m", GPU: 1}, "1 GPU, 1.5 CPUs and 6Gi of memory"),
        ({GPU: 8, f"{GPU}@h100": 2, f"{GPU}@a100": 1}, "8 GPUs (1 A100 and 2 H100s)"),
        ({f"{GPU}@h100": 8}, "8 H100s"),
        ({"memory": 11728124029611, "storage": "1500Mi"}, "10.7Ti of memory and 1500Mi of storage"),
    ],
)
def test_totals_count_no_gpu_twice(amounts, said):
    assert words.totals(resources.parse(amounts)) == said


@pytest.mark.parametrize(("left", "shown"), [(3 * 3600 - 12, "3h"), (119.6 * 60, "120m"), (45, "45s")])
def test_an_expected_time_is_rounded_to_the_nearest_unit(left, shown):
    job = SimpleNamespace(row=SimpleNamespace(at=1000 + left), place=None)
    assert jobs_table._expected(job, 1000) == f"ends in {shown}"
