{{- $resources := deepCopy .Values.node.resources }}
{{- if eq .Values.node.kvm "device-plugin" }}
{{- $resources = merge $resources (dict "limits" (dict .Values.node.kvmResource 1)) }}
{{- end }}
{{- /* No node may use the bucket while it is being encrypted. */}}
{{- if not .Values.bucket.encryptOnHost }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "berth.name" . }}-node
  labels: {{- include "berth.labels" (list . "node") | nindent 4 }}
spec:
  minReadySeconds: {{ .Values.node.minReadySeconds }}
  # A home has one node at a time.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
  selector:
    matchLabels: {{- include "berth.selector" (list . "node") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "berth.labels" (list . "node") | nindent 8 }}
      annotations: {{- include "berth.annotations" (list . "node" .Values.node) | nindent 8 }}
    spec:
      {{- include "berth.pod" (list . .Values.node) | nindent 6 }}
      terminationGracePeriodSeconds: {{ .Values.node.terminationGracePeriodSeconds }}
      containers:
        - {{- include "berth.container" (list . "node") | nindent 10 }}
          env:
            - {name: BERTH_HOME, value: /var/lib/berth/home}
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          ports:
            - {name: node, containerPort: 7421}
          # No liveness probe: berth restarts its own children, and a restart of the container ends
          # every VM in it. The port opens early; the gate starts only once the node serves.
          readinessProbe:
            exec: {command: [sh, -c, "grep -qsx berth-gate /proc/[0-9]*/comm"]}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec: {command: [berth, node, leave]}
          resources: {{ toJson $resources }}
          securityContext:
            {{- if eq .Values.node.kvm "privileged" }}
            # Without a device plugin, nothing less lets a container open /dev/kvm.
            privileged: true
            runAsUser: 0
            runAsGroup: 0
            readOnlyRootFilesystem: true
            {{- else }}
            {{- include "berth.jailer" . | nindent 12 }}
            {{- end }}
          volumeMounts:
            {{- include "berth.mounts" . | nindent 12 }}
            - {name: bucket, mountPath: /etc/berth/bucket, readOnly: true}
            - {name: tun, mountPath: /dev/net/tun}
      volumes:
        {{- include "berth.volumes" . | nindent 8 }}
        {{- include "berth.bucketVolume" . | nindent 8 }}
        {{- include "berth.nodeHome" . | nindent 8 }}
        - {name: tun, hostPath: {path: /dev/net/tun, type: CharDevice}}
        - name: keys
          projected:
            defaultMode: 0400
            sources:
              {{- include "berth.key" (list . .Values.secretKey "secret.key") | nindent 14 }}
              {{- include "berth.certificates" (list . "node" "server") | nindent 14 }}
{{- end }}
{{- if hasPrefix "system-" .Values.node.priorityClassName }}
---
# Some clusters, such as GKE's, admit pods of a system class only where a quota names it.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ include "berth.name" . }}-node
  labels: {{- include "berth.labels" (list . "node") | nindent 4 }}
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ quote .Values.node.priorityClassName }}]}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "berth.name" . }}-nodes
  labels: {{- include "berth.labels" (list . "node") | nindent 4 }}
spec:
  clusterIP: None
  # A node that is leaving must stay in touch until its sandboxes are suspended.
  publishNotReadyAddresses: true
  selector: {{- include "berth.selector" (list . "node") | nindent 4 }}
  ports:
    - {name: node, port: 7421}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "berth.name" . }}-node
  labels: {{- include "berth.labels" (list . "node") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "berth.selector" (list . "node") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "berth.selector" (list . "server") | nindent 14 }}
      ports:
        - {port: 7421}
{{- end }}
