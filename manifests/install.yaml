# Generated from the Helm chart by make generate.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: muster-scheduler
# The highest that a class other than Kubernetes' own can have.
value: 1000000000
description: Keeps Muster's own pods from being preempted by the work that it schedules.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: muster
  namespace: muster-system
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: muster}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: muster
  namespace: muster-system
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
---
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster}
subjects:
  - kind: ServiceAccount
    name: muster
    namespace: muster-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-lease
  namespace: muster-system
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
  namespace: muster-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-lease}
subjects:
  - kind: ServiceAccount
    name: muster
    namespace: muster-system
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
    namespace: muster-system
---
apiVersion: v1
kind: Service
metadata:
  name: muster
  namespace: muster-system
  labels: {app.kubernetes.io/name: muster}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: muster}
  ports:
    - {name: https, port: 10259}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: muster
  namespace: muster-system
  labels: {app.kubernetes.io/name: muster}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: muster}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: muster
    spec:
      serviceAccountName: muster
      priorityClassName: muster-scheduler
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: muster}
      containers:
        - name: scheduler
          image: muster-scheduler:dev
          args:
            - --config=/etc/muster/scheduler-config.yaml
            - --leader-elect-resource-namespace=muster-system
          ports:
            - {name: https, containerPort: 10259}
          startupProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            timeoutSeconds: 10
          resources: {"requests":{"cpu":"300m","memory":"320Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: config, mountPath: /etc/muster, readOnly: true}
      volumes:
        - name: config
          configMap: {name: muster-config}
---
# Whoever may pause a gang may patch its RunRecord. This keeps spec.promotion from them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-promotion
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [muster.dev]
        apiVersions: ["*"]
        resources: [runrecords]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: promotes
      expression: has(object.spec.promotion) && (oldObject == null || oldObject.spec.?promotion.orValue(0) < object.spec.promotion)
  validations:
    - expression: authorizer.group("muster.dev").resource("runrecords").check("promote").allowed()
      reason: Forbidden
      message: only an administrator may promote; that needs the verb promote on runrecords in the whole cluster, as in the ClusterRole muster-promoter
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-promotion
spec:
  policyName: muster-promotion
  validationActions: [Deny]
