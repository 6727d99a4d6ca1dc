"""Print the manifests on standard output, and all else on standard error."""

import re
import sys
from collections.abc import Iterable
from typing import NamedTuple

import yaml

from fleetshare.files.manifests import Remarks
from fleetshare.importing import kueue, policy, tree
from fleetshare.importing.flavors import Keys
from fleetshare.importing.sources import Found
from fleetshare.kube.kinds import Json
from fleetshare.report.output import BAD_INPUT, fail, warn
from fleetshare.report.plan import stop_at_errors


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """Also quotes what only kubectl would take for a number or a truth value, such as `1e3` and `y`."""


_Dumper.add_implicit_resolver("!kubectl", re.compile(r"(?i)([yn]|[-+.0-9][-+._0-9a-fox]*)$"), None)


class Result(NamedTuple):
    manifests: list[Json]
    left: list[str]
    """What is not carried over, or not exactly."""


def translate(setup: kueue.Setup) -> Result:
    keys = Keys(setup)
    manifests = [policy.manifest(setup, keys), *tree.manifests(setup, keys)]
    left = [line for each in setup.objects for line in each.left(kueue.DEFAULTS)]
    return Result(manifests, left + [f"{each}: the kind has no counterpart" for each in setup.others])


def run(found: Iterable[Found], remarks: Remarks, *, is_live: bool) -> None:
    """The objects that are sound are translated in any case."""
    try:
        result = translate(setup := kueue.read(found, remarks))
    except kueue.TooManyError as error:
        fail(f"found {error}, which is the limit; import fewer", BAD_INPUT)
    if setup.objects:
        yaml.dump_all(result.manifests, sys.stdout, _Dumper, sort_keys=False)
        sys.stdout.flush()
    elif not remarks.errors:
        where = "cluster; check the context" if is_live else "files; check what was saved"
        remarks.errors.append(f"found no ClusterQueue, Cohort, LocalQueue or ResourceFlavor in the {where}")
    for note in remarks.notes:
        warn(note)
    for line in result.left:
        warn(line, "not carried over")
    stop_at_errors(remarks)
