# docs/kubernetes.md explains these.

image:
  repository: "" # required; built from deploy/Dockerfile
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

database:
  url: "" # required; postgresql://USER@HOST:PORT/NAME, with no password
  existingSecret: "" # required
  passwordKey: password

bucket:
  url: "" # required; http[s]://HOST[:PORT]/BUCKET[/PREFIX]
  region: us-east-1
  existingSecret: "" # required; AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, perhaps AWS_SESSION_TOKEN
  encryptOnHost: "" # a node's host; ends all nodes, and encrypts an earlier release's bucket there

# Each is generated and kept, unless you name a Secret.
token:
  existingSecret: "" # token
secretKey:
  existingSecret: "" # secret.key
certificates:
  existingSecret: "" # the five files of `berth cluster certs`

# Lines of berth.conf, for replicas and nodes. A list repeats its key.
settings: {}
# A Secret whose files all pods get in /etc/berth/files. Its berth.conf is added to the settings.
filesSecret: ""

server:
  replicas: 2
  tlsSecret: "" # a kubernetes.io/tls Secret; with it the API speaks HTTPS
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []

service:
  type: ClusterIP
  port: 7420
  nodePort: null
  annotations: {}

node:
  kvm: "" # required; device-plugin, privileged or none
  kvmResource: devices.kubevirt.io/kvm # what the device plugin calls /dev/kvm
  hostPath: /var/lib/berth-nodes # the home is NAMESPACE/NAME in it
  terminationGracePeriodSeconds: 1200 # for writing all sandboxes' memory to disk
  minReadySeconds: 30 # between one host's roll and the next's, for its sandboxes to wake
  resources:
    requests: {cpu: 500m, memory: 1Gi}
  podAnnotations: {}
  priorityClassName: system-cluster-critical # a kubelet evicts no pod of a system class
  nodeSelector: {}
  tolerations: []

# The job that gives an empty bucket a guest kernel and the template `base`.
setup:
  enabled: true
  resources:
    requests: {cpu: 100m, memory: 512Mi}

networkPolicy:
  enabled: true
