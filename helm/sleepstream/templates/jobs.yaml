{{- range $name, $enabled := .Values.jobs }}
{{- if $enabled }}
{{- $metadata := include "sleepstream.metadata" (list $ $name (dict "app.kubernetes.io/component" $name)) | fromYaml }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- toYaml $metadata | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 4
  template:
    metadata:
      labels: {{ toJson $metadata.labels }}
      annotations: {{ toJson $.Values.defaults.podAnnotations }}
    spec:
      {{- include "sleepstream.pod" (dict "root" $ "name" $name "options" $.Values.defaults "job" true) | nindent 6 }}
{{- end }}
{{- end }}
