"""The commands and their flags."""

import ipaddress
import re
import sys
from collections.abc import Awaitable, Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from fleetshare import __version__
from fleetshare.kube.errors import KubeError
from fleetshare.report.output import BAD_INPUT, fail, say

if TYPE_CHECKING:
    from fleetshare.kube.client import Client
    from fleetshare.kube.network import Address

_T = TypeVar("_T")


class Output(StrEnum):
    table = "table"
    json = "json"


class LogLevel(StrEnum):
    debug = "debug"
    info = "info"
    warning = "warning"


Kubeconfig = Annotated[
    Path | None, typer.Option(help="By default $KUBECONFIG, then ~/.kube/config, then the pod's own account.")
]
Context = Annotated[str | None, typer.Option(help="The kubeconfig context to use.")]
Format = Annotated[Output, typer.Option("--output", "-o", help="How to print the result.")]

app = typer.Typer(
    help="Weighted fair shares of CPU, memory and GPUs for Kubernetes.",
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


@app.command()
def install(
    crds_only: Annotated[bool, typer.Option("--crds-only", help="Apply only the CRDs.")] = False,
    image: Annotated[
        str | None, typer.Option(help="The controller's image, built from the Dockerfile.")
    ] = None,
    api_server_cidr: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CIDR", help="Let only this range, and kube-system, reach the webhook. Can be repeated."
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the manifests. Needs no cluster.")
    ] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Install or upgrade the CRDs, RBAC and the controller."""
    import msgspec
    import yaml

    from fleetshare.install import apply, manifests

    if image is not None and (crds_only or len(image.split()) != 1 or image != image.strip()):
        fail("--image takes one image reference, and does not go with --crds-only", BAD_INPUT)
    try:
        ranges = [str(ipaddress.ip_network(each, strict=False)) for each in api_server_cidr or ()]
    except ValueError as error:
        fail(f"--api-server-cidr: {error}; write it like 192.0.2.0/28", BAD_INPUT)
    wanted = manifests.crds()
    if not crds_only:
        wanted += [manifests.namespace(), *manifests.controller(image or manifests.DEFAULT_IMAGE, ranges)]
    if dry_run:
        print(yaml.safe_dump_all(msgspec.to_builtins(wanted), sort_keys=False), end="")
        return
    _with_client(kubeconfig, context, lambda client: apply.install(client, wanted, say))
    if not crds_only and image is None:
        say(f"The nodes must have the image {manifests.DEFAULT_IMAGE}. To use another, pass --image.")


@app.command()
def uninstall(kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Remove the controller and give back its quotas. Your objects stay."""
    from fleetshare.install import apply

    _with_client(kubeconfig, context, lambda client: apply.uninstall(client, say))
    say("The CRDs, your objects and the namespace fleetshare-system are kept.")


@app.command()
def controller(
    http_listen: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="Probes and metrics. Default: port 8080, on loopback outside a cluster.",
        ),
    ] = None,
    webhook_listen: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT", help="The webhook. Default: port 9443, on loopback outside a cluster."
        ),
    ] = None,
    webhook_url: Annotated[
        str,
        typer.Option(
            metavar="URL", help="Where the API server reaches the webhook, if not through our Service."
        ),
    ] = "",
    webhook_client_ca: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Answer only callers with a client certificate from this CA."),
    ] = None,
    log_level: Annotated[LogLevel, typer.Option(help="The least level to log.")] = LogLevel.info,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Run the controller for one cluster."""
    from fleetshare.kube import logs, signals
    from fleetshare.kube.kubeconfig import find
    from fleetshare.runtime import controller

    if webhook_url and not re.fullmatch(
        r"https://([-\w.]+|\[[0-9a-f:]+\])(:\d{1,5})?(/[-\w./]*)?", webhook_url, re.ASCII
    ):
        fail(
            "--webhook-url: write it like https://fleetshare.example.com:9443, with no user or query",
            BAD_INPUT,
        )
    listeners = _address("--http-listen", http_listen), _address("--webhook-listen", webhook_listen)
    settings = controller.Settings(*listeners, webhook_url, webhook_client_ca)
    logs.configure(log_level)
    signals.run_until_stopped(controller.run(find(kubeconfig, context), settings))


@app.command()
def plan(
    files: Annotated[
        list[str],
        typer.Option("--filename", "-f", metavar="FILE", help="A file, a folder, or - for standard input."),
    ],
    more: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE]...", help="More files, as after -f *.yaml.")
    ] = None,
    output: Format = Output.table,
) -> None:
    """Show the shares for some manifests. Needs no cluster.

    The pool comes from Node manifests, or from spec.capacity of a SharePolicy. For example:

    kubectl get nodes -o yaml | fleetshare plan -f - -f tenants/
    """
    from fleetshare.report import plan, table

    table.show(plan.run([*files, *(more or ())]), as_json=output is Output.json)


@app.command()
def status(
    namespace: Annotated[str, typer.Option("--namespace", "-n", help="Show only this tenant.")] = "",
    output: Format = Output.table,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show each tenant's use against its share."""
    from fleetshare.report import status, table

    found = _with_client(kubeconfig, context, lambda client: status.read(client, namespace))
    table.show(found, as_json=output is Output.json)


@app.command()
def demo(
    keep: Annotated[bool, typer.Option("--keep", help="Stay up afterwards, for kubectl.")] = False,
) -> None:
    """Watch it work on a real, throw-away control plane on loopback."""
    from fleetshare.demo import stage
    from fleetshare.kube import signals
    from fleetshare.sandbox.programs import SandboxError

    try:
        signals.run_until_stopped(stage.run(keep=keep))
    except SandboxError as error:
        fail(str(error))


def _address(flag: str, text: str | None) -> "Address | None":
    from fleetshare.kube.network import Address

    try:
        return None if text is None else Address.parse(text)
    except ValueError as error:
        fail(f"{flag}: {error}", BAD_INPUT)


def _with_client(
    kubeconfig: Path | None, context: str | None, work: Callable[["Client"], Awaitable[_T]]
) -> _T:
    import asyncio

    from fleetshare.kube.client import Client
    from fleetshare.kube.kubeconfig import find

    async def run() -> _T:
        async with Client(find(kubeconfig, context)) as client:
            return await work(client)

    return asyncio.run(run())


def main() -> None:
    try:
        app(prog_name="kubectl fleetshare" if "kubectl-" in Path(sys.argv[0]).name else "fleetshare")
    except KubeError as error:
        fail(str(error))
