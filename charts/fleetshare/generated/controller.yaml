---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fleetshare
  namespace: fleetshare-system
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetshare
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
rules:
- apiGroups: ['']
  resources: [nodes, pods, persistentvolumeclaims, persistentvolumes]
  verbs: [list, watch]
- apiGroups: ['']
  resources: [namespaces]
  verbs: [get, list, watch]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, resourceslices]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims, resourceclaimtemplates]
  verbs: [get, list, watch]
- apiGroups: ['']
  resources: [pods]
  verbs: [get, patch]
- apiGroups: ['']
  resources: [pods/status]
  verbs: [patch]
- apiGroups: ['']
  resources: [pods/eviction]
  verbs: [create]
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: [list, watch]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch]
- apiGroups: [kubeflow.org]
  resources: [pytorchjobs, tfjobs, xgboostjobs, paddlejobs, jaxjobs, mpijobs]
  verbs: [get, list, watch]
- apiGroups: [jobset.x-k8s.io]
  resources: [jobsets]
  verbs: [get, list, watch]
- apiGroups: [trainer.kubeflow.org]
  resources: [trainjobs]
  verbs: [get, list, watch]
- apiGroups: [ray.io]
  resources: [rayclusters, rayjobs]
  verbs: [get, list, watch]
- apiGroups: [sparkoperator.k8s.io]
  resources: [sparkapplications]
  verbs: [get, list, watch]
- apiGroups: [leaderworkerset.x-k8s.io]
  resources: [leaderworkersets]
  verbs: [get, list, watch]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [patch]
- apiGroups: [kubeflow.org]
  resources: [pytorchjobs, tfjobs, xgboostjobs, paddlejobs, jaxjobs, mpijobs]
  verbs: [patch]
- apiGroups: [jobset.x-k8s.io]
  resources: [jobsets]
  verbs: [patch]
- apiGroups: [trainer.kubeflow.org]
  resources: [trainjobs]
  verbs: [patch]
- apiGroups: [ray.io]
  resources: [rayjobs]
  verbs: [patch]
- apiGroups: [sparkoperator.k8s.io]
  resources: [sparkapplications]
  verbs: [patch]
- apiGroups: [batch]
  resources: [jobs/status]
  verbs: [patch]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [deployments, replicasets, statefulsets]
  verbs: [get]
- apiGroups: ['']
  resources: [replicationcontrollers]
  verbs: [get]
- apiGroups: [batch]
  resources: [cronjobs]
  verbs: [get]
- apiGroups: [sparkoperator.k8s.io]
  resources: [scheduledsparkapplications]
  verbs: [get]
- apiGroups: [ray.io]
  resources: [raycronjobs, rayservices]
  verbs: [get]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
- apiGroups: ['']
  resources: [resourcequotas]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: ['']
  resources: [events]
  verbs: [create]
- apiGroups: [arbitrator.incubator.k8s.io]
  resources: [quotaallocators]
  verbs: [list, watch]
- apiGroups: [fleetshare.dev]
  resources: [quotagroups]
  verbs: [list, watch]
- apiGroups: [fleetshare.dev]
  resources: [sharepolicies]
  verbs: [list, watch]
- apiGroups: [throttlecontroller.example.com]
  resources: [gpuquotas]
  verbs: [list, watch]
- apiGroups: [fleetshare.dev]
  resources: [allocatorquotas]
  verbs: [list, watch]
- apiGroups: [fleetshare.dev]
  resources: [jobquotas]
  verbs: [list, watch]
- apiGroups: [fleetshare.dev]
  resources: [capacityreservations]
  verbs: [list, watch]
- apiGroups: [arbitrator.incubator.k8s.io]
  resources: [quotaallocators/status]
  verbs: [patch]
- apiGroups: [fleetshare.dev]
  resources: [quotagroups/status]
  verbs: [patch]
- apiGroups: [fleetshare.dev]
  resources: [sharepolicies/status]
  verbs: [patch]
- apiGroups: [throttlecontroller.example.com]
  resources: [gpuquotas/status]
  verbs: [patch]
- apiGroups: [fleetshare.dev]
  resources: [allocatorquotas/status]
  verbs: [patch]
- apiGroups: [fleetshare.dev]
  resources: [jobquotas/status]
  verbs: [patch]
- apiGroups: [fleetshare.dev]
  resources: [capacityreservations/status]
  verbs: [patch]
- apiGroups: [throttlecontroller.example.com]
  resources: [gpuquotas]
  verbs: [get]
- apiGroups: [fleetshare.dev]
  resources: [allocatorquotas]
  verbs: [get]
- apiGroups: [fleetshare.dev]
  resources: [jobquotas]
  verbs: [get]
- apiGroups: [fleetshare.dev]
  resources: [queuelistings]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [fleetshare.dev]
  resources: [usagerecords]
  verbs: [create, patch]
  resourceNames: [usage]
- apiGroups: [arbitrator.incubator.k8s.io]
  resources: [quotaallocators]
  verbs: [create, patch, delete]
- apiGroups: [fleetshare.dev]
  resources: [allocatorquotas]
  verbs: [create, patch, delete]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
  verbs: [get, list, watch, create, patch]
  resourceNames: [fleetshare]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleetshare
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fleetshare}
subjects:
- {kind: ServiceAccount, name: fleetshare, namespace: fleetshare-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleetshare
  namespace: fleetshare-system
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, update]
  resourceNames: [fleetshare]
- apiGroups: ['']
  resources: [configmaps]
  verbs: [list, watch]
  resourceNames: [fleetshare-paused]
- apiGroups: [fleetshare.dev]
  resources: [usagerecords]
  verbs: [list, create, update, delete]
- apiGroups: ['']
  resources: [secrets]
  verbs: [create]
- apiGroups: ['']
  resources: [secrets]
  verbs: [list, watch, update]
  resourceNames: [fleetshare-webhook-tls]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleetshare
  namespace: fleetshare-system
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fleetshare}
subjects:
- {kind: ServiceAccount, name: fleetshare, namespace: fleetshare-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleetshare-view
  namespace: fleetshare-system
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get]
  resourceNames: [fleetshare]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleetshare-view
  namespace: fleetshare-system
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fleetshare-view}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'system:authenticated'}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetshare-view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: 'true', rbac.authorization.k8s.io/aggregate-to-edit: 'true', rbac.authorization.k8s.io/aggregate-to-admin: 'true',
    app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
rules:
- apiGroups: [arbitrator.incubator.k8s.io]
  resources: [quotaallocators]
  verbs: [get, list, watch]
- apiGroups: [throttlecontroller.example.com]
  resources: [gpuquotas]
  verbs: [get, list, watch]
- apiGroups: [fleetshare.dev]
  resources: [allocatorquotas]
  verbs: [get, list, watch]
- apiGroups: [fleetshare.dev]
  resources: [jobquotas]
  verbs: [get, list, watch]
- apiGroups: [fleetshare.dev]
  resources: [queuelistings]
  verbs: [get, list, watch]
- apiGroups: [fleetshare.dev]
  resources: [usagerecords]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetshare-reader
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
rules:
- apiGroups: ['']
  resources: [nodes, pods, persistentvolumeclaims, persistentvolumes, resourcequotas, events]
  verbs: [get, list, watch]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses]
  verbs: [get, list, watch]
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates]
  verbs: [get, list, watch]
- apiGroups: ['']
  resources: [namespaces]
  verbs: [get, list, watch]
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: [get, list, watch]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, watch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch]
- apiGroups: [kubeflow.org]
  resources: [pytorchjobs, tfjobs, xgboostjobs, paddlejobs, jaxjobs, mpijobs]
  verbs: [get, list, watch]
- apiGroups: [jobset.x-k8s.io]
  resources: [jobsets]
  verbs: [get, list, watch]
- apiGroups: [trainer.kubeflow.org]
  resources: [trainjobs]
  verbs: [get, list, watch]
- apiGroups: [ray.io]
  resources: [rayclusters, rayjobs]
  verbs: [get, list, watch]
- apiGroups: [sparkoperator.k8s.io]
  resources: [sparkapplications]
  verbs: [get, list, watch]
- apiGroups: [leaderworkerset.x-k8s.io]
  resources: [leaderworkersets]
  verbs: [get, list, watch]
- apiGroups: [arbitrator.incubator.k8s.io]
  resources: [quotaallocators]
  verbs: [get, list, watch]
- apiGroups: [fleetshare.dev]
  resources: [quotagroups]
  verbs: [get, list, watch]
- apiGroups: [fleetshare.dev]
  resources: [sharepolicies]
  verbs: [get, list, watch]
- apiGroups: [throttlecontroller.example.com]
  resources: [gpuquotas]
  verbs: [get, list, watch]
- apiGroups: [fleetshare.dev]
  resources: [allocatorquotas]
  verbs: [get, list, watch]
- apiGroups: [fleetshare.dev]
  resources: [jobquotas]
  verbs: [get, list, watch]
- apiGroups: [fleetshare.dev]
  resources: [capacityreservations]
  verbs: [get, list, watch]
- apiGroups: [fleetshare.dev]
  resources: [queuelistings]
  verbs: [get, list, watch]
- apiGroups: [fleetshare.dev]
  resources: [usagerecords]
  verbs: [get, list, watch]
- apiGroups: ['']
  resources: [configmaps]
  verbs: [get, list, watch]
  resourceNames: [fleetshare-paused]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get]
  resourceNames: [fleetshare]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetshare-leave
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
  annotations: {helm.sh/hook: pre-delete, helm.sh/hook-weight: '-1', helm.sh/hook-delete-policy: 'before-hook-creation,hook-succeeded'}
rules:
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
  verbs: [delete]
  resourceNames: [fleetshare]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleetshare-leave
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
  annotations: {helm.sh/hook: pre-delete, helm.sh/hook-weight: '-1', helm.sh/hook-delete-policy: 'before-hook-creation,hook-succeeded'}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fleetshare-leave}
subjects:
- {kind: ServiceAccount, name: fleetshare, namespace: fleetshare-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleetshare-leave
  namespace: fleetshare-system
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
  annotations: {helm.sh/hook: pre-delete, helm.sh/hook-weight: '-1', helm.sh/hook-delete-policy: 'before-hook-creation,hook-succeeded'}
rules:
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
  name: fleetshare-leave
  namespace: fleetshare-system
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
  annotations: {helm.sh/hook: pre-delete, helm.sh/hook-weight: '-1', helm.sh/hook-delete-policy: 'before-hook-creation,hook-succeeded'}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fleetshare-leave}
subjects:
- {kind: ServiceAccount, name: fleetshare, namespace: fleetshare-system}
