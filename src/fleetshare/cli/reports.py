"""The commands that look, and write nothing."""

import re
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fleetshare.cli.options import (
    Context,
    Files,
    Kubeconfig,
    MoreFiles,
    Watch,
    address_of,
    check_namespace,
    with_client,
)
from fleetshare.report.output import BAD_INPUT, FAILED, fail, say, warn

_MOST_ADDED_NODES = 5000
_SWITCH_SECONDS = 0.0005  # the answer to a key waits this long for a busy thread, several times over


class Output(StrEnum):
    table = "table"
    json = "json"


Format = Annotated[Output, typer.Option("--output", "-o", help="How to print the result.")]
OnlyTenant = Annotated[str, typer.Option("--namespace", "-n", metavar="NS", help="Show only this tenant.")]
OwnNamespace = Annotated[
    str, typer.Option("--namespace", "-n", metavar="NS", help="By default that of the kubeconfig context.")
]


def status(
    namespace: OnlyTenant = "",
    watch: Watch = False,
    output: Format = Output.table,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show each tenant's use against its share. On a hub, by cluster."""
    from fleetshare.report import status, table, watching

    check_namespace(namespace)
    as_json = output is Output.json
    if watch:
        with_client(kubeconfig, context, lambda client: watching.run(client, namespace, as_json=as_json))
    else:
        table.show(
            with_client(kubeconfig, context, lambda client: status.read(client, namespace)), as_json=as_json
        )


def explain(
    subject: Annotated[
        str,
        typer.Argument(
            metavar="KIND/NAME",
            help="pod/NAME, job/NAME, tenant/NAME or group/NAME. By default the namespace's tenant.",
            show_default=False,
        ),
    ] = "",
    name: Annotated[str, typer.Argument(hidden=True, metavar="NAME")] = "",
    namespace: OwnNamespace = "",
    output: Format = Output.table,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Say why a share is what it is, or why a pod waits."""
    from fleetshare.explain import asking
    from fleetshare.report import layout

    check_namespace(namespace)
    try:
        asked = asking.Subject.parse(f"{subject}/{name}" if name else subject)  # kubectl takes either form
    except ValueError as error:
        fail(str(error), BAD_INPUT)
    answer = with_client(kubeconfig, context, lambda client: asking.answer(client, asked, namespace))
    if output is Output.json:
        layout.show_json(answer)
    else:
        for sentence in answer.sentences:
            say(sentence)
    for warning in answer.warnings:
        warn(warning)


def plan(
    files: Files = None,
    more: MoreFiles = None,
    live: Annotated[
        bool,
        typer.Option("--live", help="Preview them as a change to the running cluster, or to a hub's fleet."),
    ] = False,
    add_nodes: Annotated[
        list[str] | None,
        typer.Option(metavar="NODE=COUNT", help="With --live: try more nodes like this one."),
    ] = None,
    drain: Annotated[
        list[str] | None, typer.Option(metavar="NODE", help="With --live: try draining this node.")
    ] = None,
    output: Format = Output.table,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show the shares for some manifests, or what they would change.

    Without --live it needs no cluster. The pool then comes from Node manifests, or from spec.capacity of a
    SharePolicy.
    """
    paths, as_json = [*(files or ()), *(more or ())], output is Output.json
    if not live and (add_nodes or drain or kubeconfig or context):
        fail("--add-nodes, --drain, --kubeconfig and --context go with --live", BAD_INPUT)
    if not (paths or live):
        fail("name the manifests with -f FILE, or pass --live", BAD_INPUT)
    if live:
        from fleetshare.preview import asking, showing
        from fleetshare.preview.cluster import NodeChanges

        of_nodes = NodeChanges(dict(map(_copies, add_nodes or ())), list(dict.fromkeys(drain or ())))
        showing.show(
            with_client(kubeconfig, context, lambda client: asking.run(client, paths, of_nodes)),
            as_json=as_json,
        )
    else:
        from fleetshare.report import plan, table

        table.show(plan.run(paths), as_json=as_json)


def _copies(text: str) -> tuple[str, int]:
    found = re.fullmatch(r"([^=]+)(?:=([0-9]{1,4}))?", text)
    if found is None or not 0 < (count := int(found[2] or 1)) <= _MOST_ADDED_NODES:
        fail(
            f"--add-nodes: write it like gpu-1=4, for 1 to {_MOST_ADDED_NODES} more nodes like gpu-1",
            BAD_INPUT,
        )
    return found[1], count


def simulate(
    trace: Annotated[
        str, typer.Option(metavar="FILE", help="CSV with job,tenant,user,submit,duration,gpus, in seconds.")
    ],
    files: Annotated[
        list[str],
        typer.Option("--filename", "-f", metavar="FILE", help="Nodes, tenants and policy, as for plan."),
    ],
    more: MoreFiles = None,
    days: Annotated[
        float | None, typer.Option(metavar="N", help="How long to play. By default until the last job ends.")
    ] = None,
    checkpoint: Annotated[
        str | None, typer.Option(metavar="30m", help="How often jobs save their work. By default never.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Settles ties between nodes.")] = 0,
    runs: Annotated[Path | None, typer.Option(metavar="OUT.csv", help="Write each run of each job.")] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="OUT.svg", help="Draw each tenant's use against its share.")
    ] = None,
    output: Format = Output.table,
) -> None:
    """Score a policy on a history of jobs, with no cluster."""
    from fleetshare.simulate import running, showing

    paths = [*files, *(more or ())]
    settings = running.Settings.parse(days, checkpoint, seed)
    showing.check_outputs({"--runs": runs, "--plot": plot}, [trace, *paths])
    with showing.progress() as progress:
        history, result = running.run(trace, paths, settings, progress)
    showing.show(result, as_json=output is Output.json)
    showing.write(history, runs, plot)


def doctor(output: Format = Output.table, kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Find what is wrong, and give the cure. Exits with 1 on a fault."""
    from fleetshare.doctor import examination

    diagnosis = with_client(kubeconfig, context, examination.run)
    examination.show(diagnosis, as_json=output is Output.json)
    raise typer.Exit(FAILED if diagnosis.faults else 0)


def dashboard(
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Default: 127.0.0.1:8090, or a free port if that is taken."),
    ] = None,
    namespace: OnlyTenant = "",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Serve a read-only live page, with your own rights."""

    from fleetshare.dashboard import server
    from fleetshare.kube import logs, signals
    from fleetshare.kube.kubeconfig import find
    from fleetshare.kube.network import is_loopback
    from fleetshare.runtime import collector

    check_namespace(namespace)
    address, target = address_of("--listen", listen), find(kubeconfig, context)
    if address and not is_loopback(address.host):
        warn(f"whoever can reach {address} sees, with no login, what the page shows to you")

    async def serve() -> None:
        async with server.running(target, namespace, address) as url:
            say(f"The dashboard is at {url} until you press Ctrl-C.")
            await collector.run()

    sys.setswitchinterval(_SWITCH_SECONDS)
    logs.configure("warning")
    signals.run_until_stopped(serve())
