import argparse

from fleetshare.addon import AddonManager, run
from helloworld import NAME, agent
from helloworld.controller import HelloWorld

parser = argparse.ArgumentParser(NAME)
commands = parser.add_subparsers(dest="command", required=True)

on_hub = commands.add_parser("controller", help="run on the hub")
on_hub.add_argument("--kubeconfig", help="of the hub; by default found as kubectl does, or in-cluster")
on_hub.add_argument("--image", default="helloworld:latest", help="of the agent")

on_cluster = commands.add_parser("agent", help="run on a managed cluster")
on_cluster.add_argument("--kubeconfig", help="of the managed cluster; by default found in the same way")
on_cluster.add_argument("--hub-kubeconfig", required=True)
on_cluster.add_argument("--cluster-name", required=True)
on_cluster.add_argument("--addon-namespace", default="open-cluster-management-agent-addon")

flags = parser.parse_args()
if flags.command == "controller":
    manager = AddonManager(flags.kubeconfig)
    manager.add_agent(HelloWorld(flags.image))
    manager.run()
else:
    run(agent.main(flags.hub_kubeconfig, flags.kubeconfig, flags.cluster_name, flags.addon_namespace))
