{{- $job := include "sleepstream.job" . }}
{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "sleepstream.metadata" (list $ "pods" .labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "sleepstream.selector" $ | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .interval }}
      # The workers' metrics carry `service` themselves.
      honorLabels: true
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ quote $job }}}
        - {action: replace, targetLabel: service, sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]}
{{- end }}
{{- end }}
{{- with .Values.monitoring.rules }}
{{- if .enabled }}
{{- $text := $.Files.Get "files/rules.yml" }}
{{- $running := include "sleepstream.services" $ | fromYaml }}
{{- range $name, $_ := $.Values.services }}
{{- if not (hasKey $running $name) }}
{{- /* A service that is left out is not missing. */}}
{{- $text = replace (printf `or absent(up{job="sleepstream", service="%s"})` $name) "" $text }}
{{- end }}
{{- end }}
{{- $rules := replace `job="sleepstream"` (printf `job="%s"` $job) $text | fromYaml }}
{{- range $rules.groups }}
{{- range .rules }}
{{- $_ := set .labels "namespace" $.Release.Namespace }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "sleepstream.metadata" (list $ "rules" .labels) | nindent 2 }}
spec:
  {{- toYaml $rules | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.dashboards }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sleepstream.metadata" (list $ "dashboards" .labels) | nindent 2 }}
data:
  {{- /* The sidecar puts every chart's dashboards in one folder, where a bare overview.json could clash. */}}
  {{- range $path, $content := $.Files.Glob "files/dashboards/*.json" }}
  sleepstream-{{ base $path }}: {{ toString $content | toJson }}
  {{- end }}
{{- end }}
{{- end }}
