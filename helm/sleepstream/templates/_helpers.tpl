{{/* Short enough for a StatefulSet's pods to carry the longest service name and a revision hash. */}}
{{- define "sleepstream.name" -}}
{{ contains "sleepstream" .Release.Name | ternary .Release.Name (print .Release.Name "-sleepstream") | trunc 43 | trimSuffix "-" }}
{{- end }}

{{/* Prometheus's `job` label, which keeps the metrics and alerts of two releases apart. */}}
{{- define "sleepstream.job" -}}
{{ .Release.Namespace }}/{{ .Release.Name }}
{{- end }}

{{- define "sleepstream.selector" -}}
app.kubernetes.io/name: sleepstream
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The services to run, by name, each with the defaults filled in. */}}
{{- define "sleepstream.services" -}}
{{- range $name, $own := .Values.services }}
{{- $service := mergeOverwrite (deepCopy $.Values.defaults) (deepCopy $own) }}
{{- if has $name (list "gateway" "trainer" "learner") }}
{{- $_ := set $service.autoscaling "enabled" false }}
{{- end }}
{{- if has $name (list "trainer" "learner") }}
{{- $_ := set $service "replicas" (min 1 $service.replicas) }}
{{- end }}
{{- if $service.replicas }}
{{ $name }}: {{ toJson $service }}
{{- end }}
{{- end }}
{{- end }}

{{/* An object's name, namespace and labels. Takes a list: the root, the name's last part, and any more labels. */}}
{{- define "sleepstream.metadata" -}}
{{- $root := first . -}}
name: {{ include "sleepstream.name" $root }}-{{ index . 1 }}
namespace: {{ quote $root.Release.Namespace }}
labels:
  {{- $labels := include "sleepstream.selector" $root | fromYaml }}
  {{- $_ := set $labels "app.kubernetes.io/version" $root.Chart.AppVersion }}
  {{- $_ := set $labels "app.kubernetes.io/managed-by" $root.Release.Service }}
  {{- range slice . 2 }}
  {{- $labels = merge $labels . }}
  {{- end }}
  {{- toYaml $labels | nindent 2 }}
{{- end }}
