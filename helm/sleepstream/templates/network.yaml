{{- $gateway := include "sleepstream.selector" . | fromYaml | merge (dict "app.kubernetes.io/component" "gateway") -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "sleepstream.metadata" (list . "gateway" $gateway) | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{ toJson $gateway }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
---
# Every service's pods, ready or not, for Prometheus. The jobs have no port of this name.
apiVersion: v1
kind: Service
metadata:
  {{- include "sleepstream.metadata" (list . "pods") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "sleepstream.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8000, targetPort: http}
{{- with .Values.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "sleepstream.metadata" (list $ "gateway") | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  # Without a secret the controller uses its default certificate.
  tls:
    - hosts: [{{ required "the ingress needs ingress.host" .host | quote }}]
      {{- with .tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: {service: {name: {{ include "sleepstream.name" $ }}-gateway, port: {name: http}}}
{{- end }}
{{- end }}
{{- with .Values.networkPolicy }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "sleepstream.metadata" (list $ "pods") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "sleepstream.selector" $ | nindent 6 }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  {{- /* A rule with an empty `from` would admit everyone. */}}
  {{- with .metricsFrom }}
  ingress:
    - {from: {{ toJson . }}, ports: [{port: http}]}
  {{- end }}
  {{- with .egress }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "sleepstream.metadata" (list $ "gateway") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{ toJson $gateway }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: http}]
      {{- with .gatewayFrom }}
      from: {{ toJson . }}
      {{- end }}
{{- end }}
{{- end }}
