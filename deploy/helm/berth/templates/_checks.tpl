{{- /* The refusals that a schema cannot put into words. */}}
{{- define "berth.check" -}}
{{- $_ := required "set image.repository to an image built from deploy/Dockerfile" .Values.image.repository }}
{{- $_ = required "set database.url, such as postgresql://berth@postgres:5432/berth" .Values.database.url }}
{{- $_ = required "set database.existingSecret to a Secret with the database's password" .Values.database.existingSecret }}
{{- $_ = required "set bucket.url, such as https://s3.example.com/berth" .Values.bucket.url }}
{{- $_ = required "set bucket.existingSecret to a Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY" .Values.bucket.existingSecret }}
{{- $_ = required "set node.kvm to device-plugin, privileged, or none for the emulator, which is slow and no security boundary" .Values.node.kvm }}
{{- if not (regexMatch "^postgres(ql)?://\\S+$" .Values.database.url) }}
{{- fail "database.url must be a URL such as postgresql://berth@postgres:5432/berth" }}
{{- end }}
{{- if regexMatch "://[^/@]*:[^/]*@|[?&](ssl)?password=" .Values.database.url }}
{{- fail "database.url has a password; put it in database.existingSecret" }}
{{- end }}
{{- if regexMatch "@" (toString (get .Values.settings "upstream-proxy")) }}
{{- fail "settings.upstream-proxy has a password; put the line in the berth.conf of filesSecret" }}
{{- end }}
{{- if regexMatch "@" (toString (get .Values.settings "mirror")) }}
{{- fail "settings.mirror has a password, which berth setup does not take" }}
{{- end }}
{{- $instead := dict "listen" "service.port" "database" "database.url" "node" "node.nodeSelector" "node-name" "the host's name" "cgroup" "node.resources" "accel" "node.kvm" "secret-key" "secretKey.existingSecret" "bucket" "bucket.url" "bucket-region" "bucket.region" "bucket-credentials" "bucket.existingSecret" "tls-cert" "server.tlsSecret" "tls-key" "server.tlsSecret" "cluster-ca" "certificates.existingSecret" "cluster-cert" "certificates.existingSecret" "cluster-key" "certificates.existingSecret" }}
{{- range $key, $_ := .Values.settings }}
{{- with get $instead $key }}
{{- fail (printf "settings.%s is the chart's to set; use %s" $key .) }}
{{- end }}
{{- end }}
{{- end }}
