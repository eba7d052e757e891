{{- $name := printf "%s-keys" (include "berth.name" .) }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
{{- if or $data (not (and .Values.token.existingSecret .Values.secretKey.existingSecret .Values.certificates.existingSecret)) }}
{{- /* Nothing can be added later, so it gets a token and CAs even if others are in use for now. */}}
{{- if not (hasKey $data "token") }}
{{- $_ := set $data "token" (randBytes 32 | sha256sum | trunc 40 | printf "e2b_%s" | b64enc) }}
{{- end }}
{{- if not (or .Values.secretKey.existingSecret (hasKey $data "secret.key")) }}
{{- $_ := set $data "secret.key" (randBytes 32 | b64enc) }}
{{- end }}
{{- range list "server" "node" }}
{{- if not (hasKey $data (printf "%s-ca.key" .)) }}
{{- $ca := genCAWithKey (printf "berth %ss" .) 3650 (genPrivateKey "ecdsa") }}
{{- $_ := set $data (printf "%s-ca.pem" .) (b64enc $ca.Cert) }}
{{- $_ = set $data (printf "%s-ca.key" .) (b64enc $ca.Key) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "berth.labels" (list . "keys") | nindent 4 }}
  annotations:
    # The bucket and the database outlive the release, and are of no use without secret.key.
    helm.sh/resource-policy: keep
# `helm template` cannot see the kept keys and makes new ones, which must never replace them.
immutable: true
data: {{- toYaml $data | nindent 2 }}
{{- end }}
