{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.server.tlsSecret) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "berth.name" . }}
  labels: {{- include "berth.labels" (list . "server") | nindent 4 }}
spec:
  replicas: {{ .Values.server.replicas }}
  # With no replica to renew their leases, nodes freeze their sandboxes.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "berth.selector" (list . "server") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "berth.labels" (list . "server") | nindent 8 }}
      annotations: {{- include "berth.annotations" (list . "serve" .Values.server) | nindent 8 }}
    spec:
      {{- include "berth.pod" (list . .Values.server) | nindent 6 }}
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "berth.selector" (list . "server") | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65530
        runAsGroup: 65530
        fsGroup: 65530
        seccompProfile: {type: RuntimeDefault}
      containers:
        - {{- include "berth.container" (list . "serve") | nindent 10 }}
          env:
            - {name: BERTH_HOME, value: /var/lib/berth/home}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef:
                  name: {{ quote .Values.database.existingSecret }}
                  key: {{ quote .Values.database.passwordKey }}
          ports:
            - {name: api, containerPort: 7420}
          startupProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            preStop:
              # The pause lets the Service stop sending new connections here.
              exec: {command: [sh, -c, sleep 5 && exec berth shutdown]}
          resources: {{ toJson .Values.server.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: {{- include "berth.mounts" . | nindent 12 }}
      volumes:
        {{- include "berth.volumes" . | nindent 8 }}
        - {name: home, emptyDir: {}}
        - name: keys
          projected:
            defaultMode: 0440
            sources:
              {{- include "berth.key" (list . .Values.token "token") | nindent 14 }}
              {{- include "berth.certificates" (list . "server" "node") | nindent 14 }}
              {{- with .Values.server.tlsSecret }}
              - secret:
                  name: {{ quote . }}
                  items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
              {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "berth.name" . }}
  labels: {{- include "berth.labels" (list . "server") | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "berth.selector" (list . "server") | nindent 4 }}
  ports:
    - name: api
      port: {{ .Values.service.port }}
      targetPort: api
      {{- with .Values.service.nodePort }}
      nodePort: {{ . }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "berth.name" . }}
  labels: {{- include "berth.labels" (list . "server") | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "berth.selector" (list . "server") | nindent 6 }}
