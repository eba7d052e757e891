{{- define "berth.name" -}}
{{- ternary .Release.Name (printf "%s-berth" .Release.Name) (contains "berth" .Release.Name) | trunc 54 | trimSuffix "-" -}}
{{- end }}

{{- /* These two take (list $ COMPONENT). */}}
{{- define "berth.selector" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "berth.labels" -}}
{{ include "berth.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- /* Takes (list $ ROLE VALUES), where VALUES is .Values.server or .Values.node. */}}
{{- define "berth.annotations" -}}
{{- $ := first . -}}
checksum/settings: {{ print (include (printf "berth.%s.conf" (index . 1)) $) ($.Files.Get "files/start") | sha256sum }}
{{- with (last .).podAnnotations }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- /* Takes (list $ VALUES). */}}
{{- define "berth.pod" -}}
automountServiceAccountToken: false
# A Service named berth would otherwise set BERTH_* variables.
enableServiceLinks: false
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with last . }}
nodeSelector: {{ merge (dict) .nodeSelector (dict "kubernetes.io/os" "linux" "kubernetes.io/arch" "amd64") | toJson }}
tolerations: {{ toJson .tolerations }}
{{- with .priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- end }}
{{- end }}

{{- /* Takes (list $ ROLE). */}}
{{- define "berth.container" -}}
{{- $ := first . -}}
name: berth
image: {{ printf "%s:%s" $.Values.image.repository (default $.Chart.AppVersion $.Values.image.tag) | quote }}
imagePullPolicy: {{ $.Values.image.pullPolicy }}
command: [bash, /etc/berth/chart/start, {{ last . }}]
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{- define "berth.mounts" -}}
- {name: home, mountPath: /var/lib/berth}
- {name: chart, mountPath: /etc/berth/chart, readOnly: true}
- {name: keys, mountPath: /etc/berth/keys, readOnly: true}
- {name: own, mountPath: /run/berth}
- {name: tmp, mountPath: /tmp}
{{- if .Values.filesSecret }}
- {name: files, mountPath: /etc/berth/files, readOnly: true}
{{- end }}
{{- end }}

{{- define "berth.volumes" -}}
- {name: chart, configMap: {name: {{ include "berth.name" . }}}}
- {name: own, emptyDir: {medium: Memory, sizeLimit: 4Mi}}
- {name: tmp, emptyDir: {}}
{{- with .Values.filesSecret }}
- {name: files, secret: {secretName: {{ quote . }}, defaultMode: 0440}}
{{- end }}
{{- end }}

{{- /* A source of a projected volume. Takes (list $ VALUES KEY). */}}
{{- define "berth.key" -}}
- secret:
    name: {{ default (printf "%s-keys" (include "berth.name" (first .))) (index . 1).existingSecret | quote }}
    items: [{key: {{ last . }}, path: {{ last . }}}]
{{- end }}

{{- /* Likewise. Takes (list $ SIDE OTHER_SIDE), and gives no key of the other side's. */}}
{{- define "berth.certificates" -}}
{{- $side := index . 1 -}}
- secret:
    {{- with (first .).Values.certificates.existingSecret }}
    name: {{ quote . }}
    items:
      - {key: ca.pem, path: ca.pem}
      - {key: {{ $side }}.pem, path: own.pem}
      - {key: {{ $side }}.key, path: own.key}
    {{- else }}
    name: {{ include "berth.name" (first .) }}-keys
    items:
      - {key: {{ last . }}-ca.pem, path: ca.pem}
      - {key: {{ $side }}-ca.pem, path: issuer.pem}
      - {key: {{ $side }}-ca.key, path: issuer.key}
    {{- end }}
{{- end }}

{{- /* Files, since the kubelet renews those when the Secret changes, and variables never. */}}
{{- define "berth.bucketVolume" -}}
- {name: bucket, secret: {secretName: {{ quote .Values.bucket.existingSecret }}, defaultMode: 0400}}
{{- end }}

{{- define "berth.nodeHome" -}}
- name: home
  hostPath:
    path: {{ printf "%s/%s/%s" .Values.node.hostPath .Release.Namespace (include "berth.name" .) | clean | quote }}
    type: DirectoryOrCreate
{{- end }}

{{- /* What it takes to build a jail. */}}
{{- define "berth.jailer" -}}
runAsUser: 0
runAsGroup: 0
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
  add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, MKNOD, NET_ADMIN, NET_BIND_SERVICE,
        SETGID, SETPCAP, SETUID, SYS_ADMIN, SYS_CHROOT, SYS_PTRACE]
# The runtimes' own profiles refuse pivot_root and mount.
seccompProfile: {type: Unconfined}
appArmorProfile: {type: Unconfined}
{{- end }}
