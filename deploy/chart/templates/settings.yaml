# A Secret, since the settings may hold the password of a mail server.
apiVersion: v1
kind: Secret
metadata: {{- include "corral.metadata" . | nindent 2 }}
data:
  corral.yaml: {{ include "corral.settings" . | b64enc }}
