{{- if and .Values.setup.enabled (not .Values.bucket.encryptOnHost) -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "berth.name" . }}-setup
  labels: {{- include "berth.labels" (list . "setup") | nindent 4 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {{- include "berth.labels" (list . "setup") | nindent 8 }}
    spec:
      {{- include "berth.pod" (list . .Values.node) | nindent 6 }}
      restartPolicy: Never
      containers:
        - {{- include "berth.container" (list . "setup") | nindent 10 }}
          env:
            - {name: BERTH_HOME, value: /var/lib/berth/home}
          resources: {{ toJson .Values.setup.resources }}
          securityContext: {{- include "berth.jailer" . | nindent 12 }}
          volumeMounts:
            {{- include "berth.mounts" . | nindent 12 }}
            - {name: bucket, mountPath: /etc/berth/bucket, readOnly: true}
            - {name: tun, mountPath: /dev/net/tun}
      volumes:
        {{- include "berth.volumes" . | nindent 8 }}
        {{- include "berth.bucketVolume" . | nindent 8 }}
        - {name: home, emptyDir: {}}
        - {name: tun, hostPath: {path: /dev/net/tun, type: CharDevice}}
        - name: keys
          projected:
            defaultMode: 0400
            sources: {{- include "berth.key" (list . .Values.secretKey "secret.key") | nindent 14 }}
{{- end }}
