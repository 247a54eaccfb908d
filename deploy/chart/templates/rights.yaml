{{- define "corral.binding" -}}
subjects:
  - {kind: ServiceAccount, name: {{ include "corral.account" . | quote }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}

{{- if .Values.rbac.create }}
{{- $name := printf "%s.%s" (include "corral.name" .) .Release.Namespace }}
{{- $owner := eq .Values.mode "owner" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ include "corral.jobsNamespace" . | quote }}
  labels: {{- include "corral.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods, persistentvolumeclaims], verbs: [create, get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [secrets, services], verbs: [create, get, list, patch, delete]}
  - {apiGroups: [""], resources: [pods/exec, pods/attach, pods/portforward], verbs: [create, get]}
  - {apiGroups: [""], resources: [pods/log, configmaps], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  {{- if dig "readMetrics" true .Values.rbac }}
  - {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [list]}  # for the plots of a job's use
  {{- end }}
  {{- if not $owner }}
  - {apiGroups: [batch], resources: [jobs], verbs: [create, get, list, watch, delete]}
  - {apiGroups: [""], resources: [resourcequotas], verbs: [list, watch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ include "corral.jobsNamespace" . | quote }}
  labels: {{- include "corral.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
{{ include "corral.binding" . }}
{{- if or $owner .Values.rbac.readNodes }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "corral.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  {{- if $owner }}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}  # what others take of each node
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list]}  # for corral doctor
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "corral.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
{{ include "corral.binding" . }}
{{- end }}
{{- end }}
