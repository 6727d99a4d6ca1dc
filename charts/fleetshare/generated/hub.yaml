---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fleetshare-hub
  namespace: fleetshare-system
  labels: {app.kubernetes.io/name: fleetshare-hub, app.kubernetes.io/managed-by: Helm}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetshare-hub
  labels: {app.kubernetes.io/name: fleetshare-hub, app.kubernetes.io/managed-by: Helm}
rules:
- apiGroups: [fleetshare.dev]
  resources: [fleetallocators, quotagroups]
  verbs: [list, watch]
- apiGroups: [fleetshare.dev]
  resources: [fleetallocators/status, quotagroups/status]
  verbs: [patch]
- apiGroups: [fleetshare.dev]
  resources: [clustershares]
  verbs: [create, patch, delete]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [list, watch]
  resourceNames: [fleetshare-agent]
- apiGroups: ['']
  resources: [events]
  verbs: [create]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles]
  verbs: [patch]
  resourceNames: [fleetshare-agent]
- apiGroups: ['']
  resources: [serviceaccounts/token]
  verbs: [create]
  resourceNames: [fleetshare-agent]
- apiGroups: [cluster.open-cluster-management.io]
  resources: [managedclusters]
  verbs: [get, list, watch]
- apiGroups: [addon.open-cluster-management.io]
  resources: [clustermanagementaddons, managedclusteraddons, addondeploymentconfigs]
  verbs: [get, list, watch]
- apiGroups: [addon.open-cluster-management.io]
  resources: [clustermanagementaddons]
  verbs: [create]
- apiGroups: [addon.open-cluster-management.io]
  resources: [managedclusteraddons, managedclusteraddons/status, clustermanagementaddons/status]
  verbs: [patch]
  resourceNames: [fleetshare]
- apiGroups: [work.open-cluster-management.io]
  resources: [manifestworks]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [certificates.k8s.io]
  resources: [certificatesigningrequests]
  verbs: [list, watch]
- apiGroups: [certificates.k8s.io]
  resources: [certificatesigningrequests/approval]
  verbs: [patch]
- apiGroups: [certificates.k8s.io]
  resources: [signers]
  verbs: [approve]
  resourceNames: [kubernetes.io/kube-apiserver-client]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, rolebindings]
  verbs: [list, watch, create]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, rolebindings]
  verbs: [get, patch, delete]
  resourceNames: ['open-cluster-management:fleetshare:agent']
- apiGroups: [cluster.open-cluster-management.io]
  resources: [placements, placementdecisions]
  verbs: [list, watch]
- apiGroups: [kueue.x-k8s.io]
  resources: [admissionchecks, multikueueconfigs, multikueueclusters]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [kueue.x-k8s.io]
  resources: [clusterqueues]
  verbs: [list, watch]
- apiGroups: [kueue.x-k8s.io]
  resources: [workloads]
  verbs: [get, list, watch]
- apiGroups: [kueue.x-k8s.io]
  resources: [admissionchecks/status, workloads/status]
  verbs: [patch]
- apiGroups: ['']
  resources: [secrets]
  verbs: [list, watch]
  resourceNames: [multikueue]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterroles]
  verbs: [bind]
  resourceNames: [fleetshare-hub-kueue]
- apiGroups: [fleetshare.dev]
  resources: [clustershares]
  verbs: [get, list, watch]
- apiGroups: [fleetshare.dev]
  resources: [clustershares/status]
  verbs: [patch]
  resourceNames: [fleetshare]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create, patch, delete]
  resourceNames: [fleetshare-agent]
- apiGroups: [cluster.open-cluster-management.io]
  resources: [addonplacementscores, addonplacementscores/status]
  verbs: [create, patch]
  resourceNames: [fleetshare]
- apiGroups: [fleetshare.dev]
  resources: [usagerecords]
  verbs: [list, create, patch, delete]
- apiGroups: ['']
  resources: [secrets]
  verbs: [get, create, patch, delete]
  resourceNames: [multikueue]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleetshare-hub
  labels: {app.kubernetes.io/name: fleetshare-hub, app.kubernetes.io/managed-by: Helm}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fleetshare-hub}
subjects:
- {kind: ServiceAccount, name: fleetshare-hub, namespace: fleetshare-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetshare-hub-kueue
  labels: {app.kubernetes.io/name: fleetshare-hub, app.kubernetes.io/managed-by: Helm}
rules:
- apiGroups: ['']
  resources: [secrets]
  verbs: [list, watch, create, patch, delete]
- apiGroups: ['']
  resources: [configmaps]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetshare-hub-reader
  labels: {app.kubernetes.io/name: fleetshare-hub, app.kubernetes.io/managed-by: Helm}
rules:
- apiGroups: [fleetshare.dev]
  resources: [fleetallocators, quotagroups, clustershares, usagerecords]
  verbs: [get, list, watch]
- apiGroups: [arbitrator.incubator.k8s.io]
  resources: [quotaallocators]
  verbs: [get, list, watch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get]
  resourceNames: [fleetshare-hub]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleetshare-hub
  namespace: fleetshare-system
  labels: {app.kubernetes.io/name: fleetshare-hub, app.kubernetes.io/managed-by: Helm}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, update]
  resourceNames: [fleetshare-hub]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleetshare-hub
  namespace: fleetshare-system
  labels: {app.kubernetes.io/name: fleetshare-hub, app.kubernetes.io/managed-by: Helm}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fleetshare-hub}
subjects:
- {kind: ServiceAccount, name: fleetshare-hub, namespace: fleetshare-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetshare-hub-leave
  labels: {app.kubernetes.io/name: fleetshare-hub, app.kubernetes.io/managed-by: Helm}
  annotations: {helm.sh/hook: pre-delete, helm.sh/hook-weight: '-1', helm.sh/hook-delete-policy: 'before-hook-creation,hook-succeeded'}
rules:
- apiGroups: [rbac.authorization.k8s.io]
  resources: [rolebindings]
  verbs: [get, delete]
  resourceNames: [fleetshare-hub-kueue]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleetshare-hub-leave
  labels: {app.kubernetes.io/name: fleetshare-hub, app.kubernetes.io/managed-by: Helm}
  annotations: {helm.sh/hook: pre-delete, helm.sh/hook-weight: '-1', helm.sh/hook-delete-policy: 'before-hook-creation,hook-succeeded'}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fleetshare-hub-leave}
subjects:
- {kind: ServiceAccount, name: fleetshare-hub, namespace: fleetshare-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleetshare-hub-leave
  namespace: fleetshare-system
  labels: {app.kubernetes.io/name: fleetshare-hub, app.kubernetes.io/managed-by: Helm}
  annotations: {helm.sh/hook: pre-delete, helm.sh/hook-weight: '-1', helm.sh/hook-delete-policy: 'before-hook-creation,hook-succeeded'}
rules:
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get]
  resourceNames: [fleetshare-hub]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [delete]
  resourceNames: [fleetshare-hub]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleetshare-hub-leave
  namespace: fleetshare-system
  labels: {app.kubernetes.io/name: fleetshare-hub, app.kubernetes.io/managed-by: Helm}
  annotations: {helm.sh/hook: pre-delete, helm.sh/hook-weight: '-1', helm.sh/hook-delete-policy: 'before-hook-creation,hook-succeeded'}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fleetshare-hub-leave}
subjects:
- {kind: ServiceAccount, name: fleetshare-hub, namespace: fleetshare-system}
