"""The commands about a tenant's queue."""

from typing import Annotated

import typer

from fleetshare.cli.options import Context, Kubeconfig, Watch, check_namespace, with_client
from fleetshare.cli.reports import Format, Output, OwnNamespace
from fleetshare.report.output import BAD_INPUT, fail, say


def queue(
    namespace: OwnNamespace = "",
    everywhere: Annotated[bool, typer.Option("--all-namespaces", "-A", help="Show all tenants.")] = False,
    user: Annotated[
        str | None, typer.Option("--user", "-u", metavar="U", help="Show only this user's.")
    ] = None,
    watch: Watch = False,
    output: Format = Output.table,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """List running jobs, and waiting ones in their order."""
    from fleetshare.kube.client import Client
    from fleetshare.report import jobs, jobs_table

    check_namespace(namespace)
    if namespace and everywhere:
        fail("give --namespace or --all-namespaces, not both", BAD_INPUT)
    style = {"as_json": output is Output.json, "has_namespaces": everywhere}

    async def run(client: Client) -> None:
        reader = jobs.Reader(client, "" if everywhere else namespace or client.default_namespace, user)
        if watch:
            await reader.watch(jobs_table.shower(**style))
        else:
            jobs_table.show(await reader.read(), **style)

    with_client(kubeconfig, context, run)


def bump(
    subject: Annotated[str, typer.Argument(metavar="KIND/NAME", help="As `fleetshare queue` lists it.")],
    name: Annotated[str, typer.Argument(hidden=True, metavar="NAME")] = "",
    namespace: OwnNamespace = "",
    undo: Annotated[bool, typer.Option("--undo", help="Give it its usual place again.")] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Put a job before your others, or as an admin before all."""
    from fleetshare import bumping
    from fleetshare.explain.asking import Subject

    check_namespace(namespace)
    text = f"{subject}/{name}" if name else subject
    try:
        asked = Subject.parse(text)
    except ValueError:
        asked = Subject("", "")
    if not asked.name:
        fail(f"cannot bump {text[:300]!r}; write it like job/NAME or pod/NAME", BAD_INPUT)
    say(with_client(kubeconfig, context, lambda client: bumping.bump(client, asked, namespace, undo=undo)))
