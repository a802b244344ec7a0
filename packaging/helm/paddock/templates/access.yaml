{{- $namespace := include "paddock.sandboxes" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "paddock.labels" . | nindent 4 }}
---
# The replicas have no right outside the sandboxes' namespace, and there none to Secrets, logs or exec.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: replicas
  namespace: {{ $namespace }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [paddock-keeper], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: replicas
  namespace: {{ $namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: replicas}
subjects: [{kind: ServiceAccount, name: {{ .Release.Name }}, namespace: {{ .Release.Namespace | quote }}}]
---
# Or else the right to create Pods there would be one to take over a node. It sees a Pod after every webhook's changes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: paddock-{{ $namespace }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  variables:
    - {name: all, expression: "object.spec.containers + object.spec.?initContainers.orValue([])"}
  validations:
    - message: a sandbox's Pod shares no namespace with its node, and no processes within itself
      expression: "![object.spec.?hostNetwork, object.spec.?hostPID, object.spec.?hostIPC, object.spec.?shareProcessNamespace].exists(shared, shared.orValue(false))"
    - message: a sandbox's Pod has only emptyDir volumes, and no token
      expression: "object.spec.?volumes.orValue([]).all(v, has(v.emptyDir)) && !object.spec.?automountServiceAccountToken.orValue(true)"
    - message: a sandbox's Pod is given no Secret or ConfigMap
      expression: "variables.all.all(c, !has(c.envFrom) && c.?env.orValue([]).all(e, !has(e.valueFrom)))"
    - message: a sandbox's Pod has the chart's RuntimeClass, and the scheduler chooses its node
      expression: "object.spec.?runtimeClassName.orValue('') == '{{ .Values.sandboxes.runtimeClassName }}' && !has(object.spec.nodeName)"
    - message: a sandbox's Pod keeps the runtime's own AppArmor profile and SELinux label
      expression: >-
        !has(object.spec.securityContext.appArmorProfile) && !has(object.spec.securityContext.seLinuxOptions) &&
        variables.all.all(c, !has(c.securityContext.appArmorProfile) && !has(c.securityContext.seLinuxOptions))
    - message: a sandbox's Pod has its own three containers, and no other; turn a service mesh's injection off for this namespace
      expression: "variables.all.map(c, c.name) == ['workload', 'supervisor', 'fence']"
    - message: a sandbox's containers are confined by the runtime's seccomp profile, and only the fence is root, with only NET_ADMIN
      expression: >-
        object.spec.securityContext.seccompProfile.type == 'RuntimeDefault' && variables.all.all(c,
          !c.securityContext.?privileged.orValue(false) && !c.securityContext.allowPrivilegeEscalation && !has(c.securityContext.seccompProfile) &&
          !has(c.securityContext.procMount) && c.securityContext.capabilities.drop == ['ALL'] && c.?ports.orValue([]).all(p, !has(p.hostPort)) &&
          (c.name == 'fence' ? c.securityContext.capabilities.add == ['NET_ADMIN'] : c.securityContext.runAsNonRoot && !has(c.securityContext.capabilities.add)))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: paddock-{{ $namespace }}
spec:
  policyName: paddock-{{ $namespace }}
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ $namespace | quote }}
