# The node has loopback alone. So every pod shares its network, and is told where the API server is.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: loopback}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >
          Object{spec: Object.spec{
            hostNetwork: true,
            containers: object.spec.containers.map(each, Object.spec.containers{name: each.name, env: [
              Object.spec.containers.env{name: "KUBERNETES_SERVICE_HOST", value: "127.0.0.1"},
              Object.spec.containers.env{name: "KUBERNETES_SERVICE_PORT", value: "$port"}
            ]})
          }}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: loopback}
spec: {policyName: loopback}
