apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "paddock.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas.count }}
  selector:
    matchLabels: {{- include "paddock.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "paddock.labels" . | nindent 8 }}
      annotations:
        # A replica reads its configuration once.
        paddock/config: {{ include "paddock.config" . | sha256sum }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      enableServiceLinks: false
      imagePullSecrets: {{ (include "paddock.config" . | fromJson).pods.pullSecrets | default list | toJson }}
      nodeSelector: {{ toJson .Values.replicas.nodeSelector }}
      tolerations: {{ toJson .Values.replicas.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "paddock.labels" . | nindent 14 }}
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 61001
        runAsGroup: 61001
        fsGroup: 61001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: replica
          image: {{ include "paddock.image" . | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args: [serve, /config/config.json]
          env: [{name: HOME, value: /state}]
          envFrom: {{ toJson .Values.envFrom }}
          ports: [{name: http, containerPort: 3900}]
          resources: {{ toJson .Values.replicas.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # It listens only when it knows all Pods.
          startupProbe: {tcpSocket: {port: http}, periodSeconds: 1, failureThreshold: 600}
          readinessProbe: {httpGet: {path: /health, port: http}, periodSeconds: 2, timeoutSeconds: 5}
          livenessProbe: {tcpSocket: {port: http}, timeoutSeconds: 5, failureThreshold: 6}
          lifecycle:
            # Until the Service has stopped sending it requests.
            preStop: {sleep: {seconds: 5}}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: records, mountPath: /records}
            - {name: state, mountPath: /state}
      volumes:
        - {name: config, secret: {secretName: {{ .Release.Name }}-config}}
        - {name: secrets, secret: {secretName: {{ include "paddock.secret" . | quote }}}}
        - {name: records, persistentVolumeClaim: {claimName: {{ .Values.records.existingClaim | default (print .Release.Name "-records") | quote }}}}
        - {name: state, emptyDir: {medium: Memory}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "paddock.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "paddock.labels" . | nindent 6 }}
