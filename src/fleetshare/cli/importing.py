"""The command that translates another tool's set-up."""

from enum import StrEnum
from typing import Annotated

import typer

from fleetshare.cli.options import Context, Files, Kubeconfig, MoreFiles, with_client
from fleetshare.report.output import BAD_INPUT, fail


class Tool(StrEnum):
    kueue = "kueue"


def import_(
    _tool: Annotated[Tool, typer.Argument(metavar="kueue", help="The tool to move from.")],
    files: Files = None,
    more: MoreFiles = None,
    live: Annotated[bool, typer.Option("--live", help="Read the running cluster instead.")] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Print our manifests for a Kueue set-up.

    What cannot be carried over is listed on standard error. Nothing is written to the cluster.
    """
    from fleetshare.files.manifests import Remarks
    from fleetshare.importing import running, sources

    paths, remarks = [*(files or ()), *(more or ())], Remarks()
    if bool(paths) == live:
        fail("name Kueue's manifests with -f FILE, or pass --live, but not both", BAD_INPUT)
    if not live and (kubeconfig or context):
        fail("--kubeconfig and --context go with --live", BAD_INPUT)
    found = with_client(kubeconfig, context, sources.in_cluster) if live else sources.in_files(paths, remarks)
    running.run(found, remarks, is_live=live)
