{{- $namespace := include "paddock.sandboxes" . }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace }}
  labels:
    {{- include "paddock.labels" . | nindent 4 }}
    # No stricter standard allows the init container's NET_ADMIN. The policy in access.yaml takes its place.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: sandboxes
  namespace: {{ $namespace }}
spec:
  hard:
    pods: {{ .Values.sandboxes.most | int | quote }}
---
# All is denied but this. It is a second wall: the Pod's own rules hold without it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sandboxes
  namespace: {{ $namespace }}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 49983}]
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}
          podSelector:
            matchLabels: {{- include "paddock.labels" . | nindent 14 }}
  egress:
    {{- if .Values.sandboxes.internet }}
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to:
        - ipBlock: {cidr: 0.0.0.0/0, except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]}
        - ipBlock: {cidr: "2000::/3"}
    {{- end }}
    {{- range .Values.sandboxes.egress }}
    - {{ toJson . }}
    {{- end }}
