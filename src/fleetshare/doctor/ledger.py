"""Can all of the ledger be read?"""

from fleetshare.cluster import SYSTEM_NAMESPACE
from fleetshare.cluster.ledger import parts, upkeep
from fleetshare.doctor.findings import Finding, Patient, ok


async def records(patient: Patient) -> list[Finding]:
    items = await patient.client.items(parts.KIND, SYSTEM_NAMESPACE, labelSelector=parts.MONTH_LABEL)
    damaged = (each for each in map(parts.read, items) if each.part is None)
    found = [
        Finding("fault", upkeep.damage(each), "`fleetshare report` says which time it had.")
        for each in damaged
    ]
    return found or (ok("Every part of the ledger can be read.") if items else [])
