# Each namespace with the label team=llm is a Queue tenant in the group llm.
apiVersion: fleetshare.dev/v1alpha1
kind: QuotaGroup
metadata: {name: llm}
spec:
  members:
    namespaceSelector: {matchLabels: {team: llm}}
    template: {enforcement: Queue}
