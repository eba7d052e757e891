{{- include "berth.check" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "berth.name" . }}
  labels: {{- include "berth.labels" (list . "settings") | nindent 4 }}
data:
  start: | {{- .Files.Get "files/start" | trim | nindent 4 }}
  {{- range list "serve" "node" "setup" "encrypt" }}
  {{ . }}.conf: | {{- include (printf "berth.%s.conf" .) $ | trim | nindent 4 }}
  {{- end }}
