# The image that the Dockerfile makes. It is needed.
image: ""
imagePullPolicy: IfNotPresent
# Names of Secrets. They must be in the sandboxes' namespace too.
imagePullSecrets: []

# The name by which clients reach the server, with the port unless it is the usual one. A sandbox's port is at PORT-ID.DOMAIN.
domain: localhost:3900

# Each template's image. The SDKs ask for base and code-interpreter-v1.
templates:
  base: python:3.13

# Each key is a tenant. The one named first can read the metrics.
keys:
  first:
    # Its ceiling, as the text of a policy. With none, its sandboxes reach no network.
    policy: ""
    # Files that the policy names, such as a network.ca, by name.
    files: {}
    approves: true
    sandboxes: 100
    rate: 1000
    # The templates that it may use. Empty is all.
    templates: []
    # How many Pods of each template wait for it.
    pool:
      base: 2
    # The SHA-256, in hex, of a key that you made. Without it, one is made and stored in the Secret.
    hash: ""

# A Secret of yours with the entry seed, and key-NAME for each key without a hash. Use it where Helm cannot read the cluster, as in Argo CD.
existingSecret: ""
# Where the variables come from that policies name in [[secret]] and env.pass, such as [{secretRef: {name: tokens}}].
envFrom: []

records:
  # A claim of yours. Or else one is made, which an uninstall keeps.
  existingClaim: ""
  storageClassName: ""
  # ReadWriteOnce does on a single node.
  accessMode: ReadWriteMany
  size: 20Gi
  # 0 is for ever.
  keepDays: 30

sandboxes:
  # It is made for this release, and an uninstall deletes it. The default is RELEASE-sandboxes.
  namespace: ""
  # Such as gvisor: see docs/kubernetes.md.
  runtimeClassName: ""
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  # The most Pods, warm ones included.
  most: 1000
  # What the scheduler reserves for each workload. The limits come from the key's policy.
  requests: {cpu: 50m, memory: 128Mi}
  supervisor:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 512Mi}
  # Whether the NetworkPolicy lets the gateways reach DNS and public addresses. The key's policy still decides each connection.
  internet: false
  # Further egress rules of that NetworkPolicy, as for a mirror or a proxy of your own.
  egress: []

replicas:
  count: 2
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []

service:
  type: ClusterIP
  annotations: {}

ingress:
  enabled: false
  className: ""
  annotations: {}
  # A Secret with a certificate for the domain and for *.DOMAIN.
  tlsSecret: ""
