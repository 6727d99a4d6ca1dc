"""The program. Each command imports what it needs when it runs, so that `--help` is quick."""

import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fleetshare import __version__
from fleetshare.cli import examples, importing, jobs, processes, reports, setup, usage
from fleetshare.kube.errors import KubeError
from fleetshare.report.output import fail, say

_COMPLETE = "_FLEETSHARE_COMPLETE"

app = typer.Typer(
    help="Weighted fair shares of CPU, memory and GPUs for Kubernetes.",
    epilog=examples.of(""),
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks show local variables, and so credentials
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        say(f"fleetshare {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


for _command in (
    reports.status,
    jobs.queue,
    jobs.bump,
    reports.explain,
    usage.report,
    reports.plan,
    reports.simulate,
    reports.doctor,
    reports.dashboard,
    setup.install,
    setup.uninstall,
    setup.pause,
    setup.resume,
    setup.join,
    processes.controller,
    processes.agent,
    processes.hub,
):
    app.command(epilog=examples.of(_command.__name__))(_command)
app.command("import", epilog=examples.of("import"))(importing.import_)


@app.command(epilog=examples.of("demo"))
def demo(
    fleet: Annotated[bool, typer.Option("--fleet", help="Show a hub and two clusters.")] = False,
    keep: Annotated[
        bool, typer.Option("--keep", help="Stay up afterwards, for kubectl and the dashboard.")
    ] = False,
) -> None:
    """Watch it work on a real, throw-away control plane on loopback."""
    from fleetshare.demo import stage
    from fleetshare.kube import signals
    from fleetshare.sandbox.programs import SandboxError

    try:
        signals.run_until_stopped(stage.run(keep=keep, fleet=fleet))
    except SandboxError as error:
        fail(str(error))


class Shell(StrEnum):
    bash = "bash"
    zsh = "zsh"
    fish = "fish"
    powershell = "powershell"


@app.command(epilog=examples.of("completion"))
def completion(shell: Shell) -> None:
    """Print the script for shell completion."""
    from typer.completion import get_completion_script  # type: ignore[attr-defined]

    print(get_completion_script(prog_name="fleetshare", complete_var=_COMPLETE, shell=shell.value))


def main() -> None:
    if _COMPLETE in os.environ:
        from typer.completion import completion_init  # type: ignore[attr-defined]

        completion_init()
    try:
        app(prog_name="kubectl fleetshare" if "kubectl-" in Path(sys.argv[0]).name else "fleetshare")
    except KubeError as error:
        fail(str(error))
    finally:
        try:
            sys.stdout.flush()
        except BrokenPipeError:  # as under `head`. Python would complain of it once more as it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
