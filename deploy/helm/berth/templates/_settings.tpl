{{- define "berth.settings" -}}
{{- range $key, $values := .Values.settings }}
{{- range ternary $values (list $values) (kindIs "slice" $values) }}
{{- /* Helm reads numbers as floats, and YAML reads yes and no as booleans. */}}
{{ $key }} = {{ if kindIs "float64" . }}{{ int64 . }}{{ else if kindIs "bool" . }}{{ ternary "yes" "no" . }}{{ else }}{{ . }}{{ end }}
{{- end }}
{{- end }}
{{- end }}

{{- define "berth.trust" -}}
cluster-ca = /etc/berth/keys/ca.pem
cluster-cert = /run/berth/own.pem
cluster-key = /run/berth/own.key
{{- end }}

{{- define "berth.bucket" -}}
bucket = {{ .Values.bucket.url }}
bucket-region = {{ .Values.bucket.region }}
bucket-credentials = /etc/berth/bucket
secret-key = /etc/berth/keys/secret.key
{{- end }}

{{- define "berth.serve.conf" -}}
listen = 0.0.0.0:7420
database = {{ .Values.database.url }}
node = {{ include "berth.name" . }}-nodes:7421
{{ include "berth.trust" . }}
{{- if .Values.server.tlsSecret }}
tls-cert = /etc/berth/keys/tls.crt
tls-key = /etc/berth/keys/tls.key
{{- end }}
{{- include "berth.settings" . }}
{{ end }}

{{- define "berth.node.conf" -}}
listen = 0.0.0.0:7421
{{ include "berth.trust" . }}
{{ include "berth.bucket" . }}
{{- if eq .Values.node.kvm "none" }}
vmm = qemu
accel = tcg
{{- else }}
accel = kvm
{{- end }}
{{- include "berth.settings" . }}
{{ end }}

{{- /* Setup boots the template only to try it, which needs no KVM. */}}
{{- define "berth.setup.conf" -}}
{{ include "berth.bucket" . }}
{{- include "berth.settings" . }}
vmm = qemu
accel = tcg
{{ end }}

{{- define "berth.encrypt.conf" -}}
{{ include "berth.bucket" . }}
{{- include "berth.settings" . }}
{{ end }}
