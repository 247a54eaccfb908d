{{- $name := include "corral.jobsNamespace" . }}
{{- if and .Values.jobs.createNamespace (ne $name .Release.Namespace) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote $name }}
  labels: {{- include "corral.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: {{ .Values.jobs.podSecurity }}
  annotations:
    helm.sh/resource-policy: keep
{{- end }}
