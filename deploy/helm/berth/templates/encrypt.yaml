{{- if .Values.bucket.encryptOnHost -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "berth.name" . }}-encrypt
  labels: {{- include "berth.labels" (list . "encrypt") | nindent 4 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {{- include "berth.labels" (list . "encrypt") | nindent 8 }}
    spec:
      {{- include "berth.pod" (list . .Values.node) | nindent 6 }}
      nodeName: {{ quote .Values.bucket.encryptOnHost }}
      restartPolicy: Never
      containers:
        - {{- include "berth.container" (list . "encrypt") | nindent 10 }}
          env:
            - {name: BERTH_HOME, value: /var/lib/berth/home}
            - {name: SERVICE, value: {{ include "berth.name" . | quote }}}
          resources: {{ toJson .Values.setup.resources }}
          securityContext:
            runAsUser: 0
            runAsGroup: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            {{- include "berth.mounts" . | nindent 12 }}
            - {name: bucket, mountPath: /etc/berth/bucket, readOnly: true}
      volumes:
        {{- include "berth.volumes" . | nindent 8 }}
        {{- include "berth.bucketVolume" . | nindent 8 }}
        {{- include "berth.nodeHome" . | nindent 8 }}
        - name: keys
          projected:
            defaultMode: 0400
            sources: {{- include "berth.key" (list . .Values.secretKey "secret.key") | nindent 14 }}
{{- end }}
