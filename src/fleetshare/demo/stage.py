"""Set the sandbox up, play the scenes, and take it down."""

import asyncio
import shlex

from fleetshare.demo import rig, scenes
from fleetshare.demo.props import heading
from fleetshare.report.output import say
from fleetshare.sandbox import control_plane, programs
from fleetshare.sandbox.nodes import Kubelets


async def run(*, keep: bool) -> None:
    folder = await programs.ensure(say)
    say("Starting a real etcd, kube-apiserver, kube-controller-manager and kube-scheduler on loopback.")
    say("The nodes are simulated: pods are admitted and scheduled, but no container runs.")
    say("Your own clusters and kubeconfig are not touched.")
    try:
        async with control_plane.start(folder) as plane:
            say("Installing Fleetshare, and starting its controller under its own RBAC.")
            rig.start_controller(plane, await rig.install(plane))
            kubelets = asyncio.create_task(Kubelets(plane.admin).run())
            try:
                await scenes.play(plane)
                if keep:
                    heading("The sandbox stays up until you press Ctrl-C. In another terminal:")
                    say(f"export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}")
                    say(f"{shlex.quote(str(folder / 'kubectl'))} get fleetshare,pods -A")
                    await kubelets
            finally:
                kubelets.cancel()
    finally:
        say("")
        say("The sandbox is stopped and removed.")
