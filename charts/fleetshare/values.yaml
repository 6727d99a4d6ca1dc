# controller: for one cluster. agent: for a cluster that has joined a fleet by hand. hub: for the fleet's hub.
role: controller
# An agent's name on the hub, as given to `fleetshare join`.
clusterName: ""
# Where Kueue runs on the hub.
kueueNamespace: kueue-system

# `make image` builds one, and a released chart names its own. A hub gives the same image to the agents of its add-on.
image:
  repository: fleetshare
  tag: ""  # by default the chart's appVersion
  digest: ""  # in place of the tag
  pullPolicy: ""
imagePullSecrets: []

replicas: 2
logLevel: info
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 1Gi}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}  # by default the replicas prefer different nodes
podAnnotations: {}

# For an API server that cannot reach pods, as on EKS with an overlay network. Each replica then takes a node of
# its own, and both ports must be free there. A hub has no webhook, and takes none of the three.
hostNetwork: false
webhookPort: 9443
httpPort: 8080  # probes and metrics

# They are upgraded with the release, and kept when it is uninstalled. Of two releases in one cluster, one has them.
crds:
  install: true

priorityClass:
  existing: ""  # by default one is made, of the highest value that is not reserved

podDisruptionBudget:
  enabled: true

networkPolicy:
  enabled: true
  apiServerCidrs: []  # if any, only these ranges and kube-system reach the webhook

# These two need the Prometheus Operator. `labels` are those by which your Prometheus selects them.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap, for Grafana's dashboard sidecar.
grafanaDashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
