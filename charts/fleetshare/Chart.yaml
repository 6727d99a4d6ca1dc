apiVersion: v2
name: fleetshare
description: Weighted fair shares of CPU, memory and GPUs, in a cluster or across a fleet
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
annotations:
  artifacthub.io/license: Apache-2.0
