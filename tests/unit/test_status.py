"""What `fleetshare status` makes of the statuses that the controller wrote."""

import json

import msgspec

from fleetshare.api.sharing import ALLOCATOR
from fleetshare.cluster.cache import custom
from fleetshare.report import table
from fleetshare.report.status import Statuses

GPU = "nvidia.com/gpu"


def report(**tenants):
    statuses = Statuses(None, "")
    for namespace, (enforcement, figures) in tenants.items():
        written = {
            "metadata": {"namespace": namespace, "name": "a", "uid": namespace, "resourceVersion": "1"},
            "spec": {"enforcement": enforcement},
            "status": {field: {GPU: str(n)} if n else {} for field, n in figures.items()},
        }
        read = custom.read(ALLOCATOR, msgspec.convert(written, custom.CustomWire))
        statuses.informers[ALLOCATOR.kind].records[namespace, "a"] = read
    return statuses.report()


def test_a_queue_tenant_shows_what_it_is_assured_of_beside_its_live_share(capsys):
    found = report(
        busy=("Queue", {"used": 5, "share": 6, "assured": 4}),
        fixed=("Quota", {"used": 1, "share": 2}),
        guest=("Queue", {"used": 1, "share": 3, "assured": 0}),
    )
    table.show(found, as_json=False)
    header, busy, fixed, guest = (line.split() for line in capsys.readouterr().out.splitlines()[:4])
    assert header[3:6] == ["USED", "SHARE", "ASSURED"]
    assert (busy[3:-2], fixed[3:-2], guest[3:-2]) == (["5", "6", "4"], ["1", "2"], ["1", "3", "0"])

    table.show(found, as_json=True)
    rows = json.loads(capsys.readouterr().out)["tenants"]
    assert [row.get("assured") for row in rows] == [{GPU: "4"}, None, {}]


def test_with_only_quota_tenants_there_is_no_such_column(capsys):
    table.show(report(fixed=("Quota", {"used": 1, "share": 2})), as_json=False)
    assert capsys.readouterr().out.split()[3:7] == ["USED", "SHARE", "OF", "SHARE"]
