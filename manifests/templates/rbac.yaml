apiVersion: v1
kind: ServiceAccount
metadata:
  name: muster
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster
rules:
  # What any kube-scheduler needs.
  - apiGroups: [""]
    resources: [namespaces, nodes, pods, replicationcontrollers, services, persistentvolumeclaims, persistentvolumes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch, update]
  - apiGroups: [""]
    resources: [pods/finalizers, persistentvolumeclaims, persistentvolumes]
    verbs: [update]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create, patch, update]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [get, list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaims, resourceslices]
    verbs: [get, list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [create, delete, patch, update]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/binding, resourceclaims/status]
    verbs: [patch, update]
  - apiGroups: [scheduling.k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [podgroups/status]
    verbs: [patch, update]
  # To guard the metrics endpoint.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # Gangs and their records.
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups/status]
    verbs: [patch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [elasticquotas]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [elasticquotas/status]
    verbs: [update]
  - apiGroups: [muster.dev]
    resources: [runrecords]
    verbs: [create, delete, list, update, watch]
  - apiGroups: [muster.dev]
    resources: [runrecords/status, concurrencylimits/status, clusterconcurrencylimits/status]
    verbs: [update]
  # Workloads that are gangs without a PodGroup.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [list, watch]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [list, watch]
  # Limits, and the runs that they apply to.
  - apiGroups: [muster.dev]
    resources: [concurrencylimits, clusterconcurrencylimits]
    verbs: [list, watch]
  - apiGroups: [tekton.dev]
    resources: [pipelineruns]
    verbs: [get, list, watch]
  - apiGroups: [argoproj.io]
    resources: [workflows]
    verbs: [get, list, watch]
  - apiGroups: [argoproj.io]
    resources: [workflowtemplates, clusterworkflowtemplates, cronworkflows]
    verbs: [get]
  {{- if eq (toString .Values.cancelRuns) "true" }}
  # To cancel runs, for concurrency policies.
  - apiGroups: [tekton.dev]
    resources: [pipelineruns]
    verbs: [patch]
  - apiGroups: [argoproj.io]
    resources: [workflows]
    verbs: [patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster}
subjects:
  - kind: ServiceAccount
    name: muster
    namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-lease
  namespace: {{ .Release.Namespace }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [muster]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-lease
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-lease}
subjects:
  - kind: ServiceAccount
    name: muster
    namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-authentication-reader
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - kind: ServiceAccount
    name: muster
    namespace: {{ .Release.Namespace }}
