{{- $probe := dict "path" "/healthz" "port" "http" "scheme" (ternary "HTTP" "HTTPS" (empty .Values.settings.tls)) }}
{{- $repository := required "Set image.repository to where you have pushed the image of deploy/Containerfile." .Values.image.repository }}
{{- $image := printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) }}
{{- if contains ":" (base $repository) }}
{{- if .Values.image.tag }}{{ fail "image.repository has a tag or a digest already. Take it out there, or leave image.tag empty." }}{{ end }}
{{- $image = $repository }}
{{- end }}
{{- $failover := include "corral.failover" . }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "corral.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if $failover }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}}
  {{- else }}
  strategy: {type: Recreate}  # one server holds the database. Jobs go on while it is away
  {{- end }}
  selector:
    matchLabels: {{- include "corral.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "corral.labels" . | nindent 8 }}
      annotations:
        checksum/settings: {{ include "corral.settings" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "corral.account" . | quote }}
      automountServiceAccountToken: true
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
        {{- with .Values.user }}
        runAsUser: {{ int64 . }}
        {{- end }}
        {{- with .Values.group }}
        runAsGroup: {{ int64 . }}
        fsGroup: {{ int64 . }}
        {{- end }}
        fsGroupChangePolicy: OnRootMismatch  # or each start would walk all logs
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $key, $value := pick .Values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- if $value }}{{ toYaml (dict $key $value) | nindent 6 }}{{ end }}
      {{- end }}
      {{- if $failover }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "corral.selector" . | nindent 14 }}
      {{- end }}
      containers:
        - name: server
          image: {{ quote $image }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          env:
            - {name: CORRAL_SETTINGS, value: /etc/corral/settings/corral.yaml}
            {{- if .Values.admin.passwordSecret }}
            - {name: CORRAL_ADMIN, value: {{ quote .Values.admin.name }}}
            - {name: CORRAL_ADMIN_PASSWORD_FILE, value: /etc/corral/admin/password}
            {{- end }}
            {{- with .Values.database.secret }}
            - name: CORRAL_DATABASE
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: {{ quote $.Values.database.key }}}}
            {{- end }}
            {{- if $failover }}
            - {name: CORRAL_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: CORRAL_POD_NAMESPACE, value: {{ quote .Release.Namespace }}}
            - {name: CORRAL_POD_PEERS, value: "app.kubernetes.io/name=corral,app.kubernetes.io/instance={{ .Release.Name }}"}
            {{- end }}
            {{- with .Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: http, containerPort: 8080}
            {{- if .Values.service.sshPort }}
            - {name: ssh, containerPort: 2222}
            {{- end }}
          startupProbe: {httpGet: {{ toJson $probe }}, periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 300}
          readinessProbe: {httpGet: {{ toJson $probe }}, periodSeconds: 10, timeoutSeconds: 10}
          livenessProbe: {httpGet: {{ toJson $probe }}, periodSeconds: 20, timeoutSeconds: 10, failureThreshold: 6}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: settings, mountPath: /etc/corral/settings, readOnly: true}
            {{- if .Values.admin.passwordSecret }}
            - {name: admin, mountPath: /etc/corral/admin, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: {{ .Values.storage.existingClaim | default (include "corral.name" .) | quote }}
        - {name: tmp, emptyDir: {}}
        - {name: settings, secret: {secretName: {{ include "corral.name" . }}}}
        {{- with .Values.admin.passwordSecret }}
        - name: admin
          secret:
            secretName: {{ quote . }}
            optional: true  # it may be deleted once the admin is made
            items: [{key: {{ quote $.Values.admin.passwordKey }}, path: password}]
        {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
