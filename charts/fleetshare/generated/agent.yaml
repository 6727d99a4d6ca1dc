---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetshare-agent
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
rules:
- apiGroups: ['']
  resources: [namespaces]
  verbs: [create]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
  verbs: [delete]
  resourceNames: [fleetshare]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleetshare-agent
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fleetshare-agent}
subjects:
- {kind: ServiceAccount, name: fleetshare, namespace: fleetshare-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleetshare-agent
  namespace: fleetshare-system
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
rules:
- apiGroups: ['']
  resources: [serviceaccounts/token]
  verbs: [create]
  resourceNames: [fleetshare-multikueue]
- apiGroups: ['']
  resources: [configmaps]
  verbs: [get]
  resourceNames: [kube-root-ca.crt]
- apiGroups: ['']
  resources: [secrets]
  verbs: [get]
  resourceNames: [fleetshare-hub-kubeconfig]
- apiGroups: ['']
  resources: [secrets]
  verbs: [get, create, patch, delete]
  resourceNames: [fleetshare-hub-token]
- apiGroups: ['']
  resources: [secrets]
  verbs: [get, delete]
  resourceNames: [fleetshare-webhook-tls]
- apiGroups: ['']
  resources: [configmaps]
  verbs: [delete]
  resourceNames: [fleetshare-paused]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get]
  resourceNames: [fleetshare]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [delete]
  resourceNames: [fleetshare]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleetshare-agent
  namespace: fleetshare-system
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fleetshare-agent}
subjects:
- {kind: ServiceAccount, name: fleetshare, namespace: fleetshare-system}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fleetshare-multikueue
  namespace: fleetshare-system
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetshare-multikueue
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
rules:
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch, create, delete]
- apiGroups: [jobset.x-k8s.io]
  resources: [jobsets]
  verbs: [get, list, watch, create, delete]
- apiGroups: [kubeflow.org]
  resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
  verbs: [get, list, watch, create, delete]
- apiGroups: [trainer.kubeflow.org]
  resources: [trainjobs]
  verbs: [get, list, watch, create, delete]
- apiGroups: [ray.io]
  resources: [rayclusters, rayjobs, rayservices]
  verbs: [get, list, watch, create, delete]
- apiGroups: [leaderworkerset.x-k8s.io]
  resources: [leaderworkersets]
  verbs: [get, list, watch, create, delete]
- apiGroups: [workload.codeflare.dev]
  resources: [appwrappers]
  verbs: [get, list, watch, create, delete]
- apiGroups: [batch]
  resources: [jobs/status]
  verbs: [get]
- apiGroups: [jobset.x-k8s.io]
  resources: [jobsets/status]
  verbs: [get]
- apiGroups: [kubeflow.org]
  resources: [jaxjobs/status, mpijobs/status, paddlejobs/status, pytorchjobs/status, tfjobs/status, xgboostjobs/status]
  verbs: [get]
- apiGroups: [trainer.kubeflow.org]
  resources: [trainjobs/status]
  verbs: [get]
- apiGroups: [ray.io]
  resources: [rayclusters/status, rayjobs/status, rayservices/status]
  verbs: [get]
- apiGroups: [leaderworkerset.x-k8s.io]
  resources: [leaderworkersets/status]
  verbs: [get]
- apiGroups: [workload.codeflare.dev]
  resources: [appwrappers/status]
  verbs: [get]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [update, patch]
- apiGroups: [ray.io]
  resources: [rayclusters, rayservices]
  verbs: [update, patch]
- apiGroups: [kueue.x-k8s.io]
  resources: [workloads]
  verbs: [get, list, watch, create, delete, update, patch]
- apiGroups: [kueue.x-k8s.io]
  resources: [workloads/status]
  verbs: [get, update, patch]
- apiGroups: [kueue.x-k8s.io]
  resources: [clusterqueues, localqueues]
  verbs: [get, list, watch]
- apiGroups: ['']
  resources: [pods]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [statefulsets]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleetshare-multikueue
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fleetshare-multikueue}
subjects:
- {kind: ServiceAccount, name: fleetshare-multikueue, namespace: fleetshare-system}
