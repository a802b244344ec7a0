{{- define "paddock.sandboxes" -}}
{{- $name := .Values.sandboxes.namespace | default (printf "%s-sandboxes" .Release.Name) -}}
{{- if eq $name .Release.Namespace }}{{ fail "sandboxes.namespace must be another than the release's: whoever can create Pods there could read its Secrets" }}{{ end -}}
{{- $name -}}
{{- end -}}

{{- define "paddock.image" -}}
{{- required "set image to the one that you built from Paddock's Dockerfile" .Values.image -}}
{{- end -}}

{{- define "paddock.labels" -}}
app.kubernetes.io/name: paddock
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "paddock.secret" -}}
{{- .Values.existingSecret | default .Release.Name -}}
{{- end -}}

{{- define "paddock.config" -}}
{{- $pullSecrets := list }}
{{- range .Values.imagePullSecrets }}{{ $pullSecrets = append $pullSecrets (dict "name" .) }}{{ end }}
{{- $pods := pick .Values.sandboxes "runtimeClassName" "priorityClassName" "nodeSelector" "tolerations" "requests" "supervisor" }}
{{- $pods = merge (dict "image" (include "paddock.image" .) "pullPolicy" .Values.imagePullPolicy "pullSecrets" $pullSecrets) $pods }}
{{- dict "version" 1 "domain" .Values.domain "namespace" (include "paddock.sandboxes" .) "templates" .Values.templates "keys" .Values.keys "pods" $pods
      "records" "/records" "secrets" "/secrets" "keepDays" .Values.records.keepDays | toJson -}}
{{- end -}}
