{{- with .Values.programme }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sleepstream.metadata" (list $ "programme") | nindent 2 }}
data:
  programme.toml: {{ toJson . }}
{{- end }}
