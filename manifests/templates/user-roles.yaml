# All that kubectl muster needs, but for pause, resume and promote.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-viewer
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [muster.dev]
    resources: [runrecords, concurrencylimits, clusterconcurrencylimits]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups, elasticquotas]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods, nodes]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceslices]
    verbs: [list]
  - apiGroups: [tekton.dev]
    resources: [pipelineruns]
    verbs: [get, list]
  - apiGroups: [argoproj.io]
    resources: [workflows]
    verbs: [get, list]
  - apiGroups: [argoproj.io]
    resources: [workflowtemplates, clusterworkflowtemplates, cronworkflows]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [list]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [muster]
    verbs: [get, list]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings]
    resourceNames: [muster]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-editor
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [muster.dev]
    resources: [runrecords]
    verbs: [get, list, watch, patch]
  - apiGroups: [muster.dev]
    resources: [concurrencylimits]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch, create, update, patch, delete]
---
# Promoting passes other namespaces' work, so no namespace's administrator gets this.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-promoter
rules:
  - apiGroups: [muster.dev]
    resources: [runrecords]
    verbs: [get, list, watch, patch, promote]
---
# Bind your Prometheus to this.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-metrics-reader
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
