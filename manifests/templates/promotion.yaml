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
