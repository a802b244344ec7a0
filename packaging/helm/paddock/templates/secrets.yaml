apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-config
  labels: {{- include "paddock.labels" . | nindent 4 }}
data:
  config.json: {{ include "paddock.config" . | b64enc }}
{{- if not .Values.existingSecret }}
{{- $old := (lookup "v1" "Secret" .Release.Namespace .Release.Name).data | default dict }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "paddock.labels" . | nindent 4 }}
  annotations:
    # The key that signs receipts comes from the seed.
    helm.sh/resource-policy: keep
data:
  seed: {{ $old.seed | default (randAlphaNum 64 | b64enc) }}
  {{- range $name, $key := .Values.keys }}
  {{- if not $key.hash }}
  key-{{ $name }}: {{ get $old (print "key-" $name) | default (print "e2b_" (randAlphaNum 64 | sha256sum | trunc 40) | b64enc) }}
  {{- end }}
  {{- end }}
{{- end }}
