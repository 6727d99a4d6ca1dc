# On the hub: the add-on, and an account with the rights that its controller needs.
apiVersion: addon.open-cluster-management.io/v1beta1
kind: ClusterManagementAddOn
metadata: {name: helloworld}
spec:
  addOnMeta: {displayName: Hello world}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: helloworld-controller, namespace: default}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: helloworld-controller}
rules:
  # For every manager.
  - {apiGroups: [cluster.open-cluster-management.io], resources: [managedclusters], verbs: [get, list, watch]}
  - apiGroups: [addon.open-cluster-management.io]
    resources: [clustermanagementaddons, managedclusteraddons]
    verbs: [get, list, watch]
  - apiGroups: [addon.open-cluster-management.io]
    resources: [managedclusteraddons, managedclusteraddons/status, clustermanagementaddons/status]
    verbs: [patch]
  - apiGroups: [work.open-cluster-management.io]
    resources: [manifestworks]
    verbs: [get, list, watch, create, update, delete]
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # For a registration.
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [list, watch]}
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests/approval], verbs: [patch]}
  - apiGroups: [certificates.k8s.io]
    resources: [signers]
    resourceNames: [kubernetes.io/kube-apiserver-client]
    verbs: [approve]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, list, watch, create, patch, delete]
  # For each supported config.
  - {apiGroups: [addon.open-cluster-management.io], resources: [addondeploymentconfigs], verbs: [list, watch]}
  # What it grants its agents, since no one can grant more than they have.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: helloworld-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: helloworld-controller}
subjects: [{kind: ServiceAccount, name: helloworld-controller, namespace: default}]
