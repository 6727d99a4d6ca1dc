"""What several commands take, and their way to a cluster."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from fleetshare.report.output import BAD_INPUT, fail

if TYPE_CHECKING:
    from fleetshare.kube.client import Client
    from fleetshare.kube.network import Address

_T = TypeVar("_T")

Kubeconfig = Annotated[
    Path | None, typer.Option(help="By default $KUBECONFIG, then ~/.kube/config, then the pod's own account.")
]
Files = Annotated[
    list[str] | None,
    typer.Option("--filename", "-f", metavar="FILE", help="A file, a folder, or - for standard input."),
]
MoreFiles = Annotated[
    list[str] | None, typer.Argument(metavar="FILE", help="More files, as after -f *.yaml.")
]
Watch = Annotated[bool, typer.Option("--watch", "-w", help="Print it again at each change.")]
Context = Annotated[str | None, typer.Option(help="The kubeconfig context to use.")]
KueueNamespace = Annotated[
    str | None, typer.Option(metavar="NS", help="Where Kueue runs on the hub. Default: kueue-system.")
]


def kueue_namespace_of(given: str | None) -> str:
    import re

    from fleetshare.api.fleet import NAMESPACE_PATTERN
    from fleetshare.install.hub import KUEUE_NAMESPACE

    if given is not None and not (given and re.fullmatch(NAMESPACE_PATTERN, given)):
        fail("--kueue-namespace takes the name of a namespace, such as kueue-system", BAD_INPUT)
    return given or KUEUE_NAMESPACE


def check_namespace(given: str) -> None:
    import re

    from fleetshare.api.fleet import NAMESPACE_PATTERN

    if not re.fullmatch(NAMESPACE_PATTERN, given):
        fail(
            f"--namespace: {given[:70]!r} is no namespace; those have lower-case letters, digits and '-'",
            BAD_INPUT,
        )


def check_image(image: str | None) -> None:
    if image is not None and image.split() != [image]:
        fail("--image takes one image reference, such as registry.example.com/fleetshare:0.2.0", BAD_INPUT)


def check_cluster_name(name: str) -> None:
    from fleetshare.fleet.join import name_fault

    if fault := name_fault(name):
        fail(fault, BAD_INPUT)


def with_client(
    kubeconfig: Path | None, context: str | None, work: Callable[["Client"], Awaitable[_T]]
) -> _T:
    import asyncio

    from fleetshare.kube.client import Client
    from fleetshare.kube.kubeconfig import find

    async def run() -> _T:
        async with Client(find(kubeconfig, context)) as client:
            return await work(client)

    return asyncio.run(run())


def address_of(flag: str, text: str | None) -> "Address | None":
    from fleetshare.kube.network import Address

    try:
        return None if text is None else Address.parse(text)
    except ValueError as error:
        fail(f"{flag}: {error}", BAD_INPUT)
