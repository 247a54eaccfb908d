image:
  repository: ""  # required: where you have pushed the image of deploy/Containerfile
  tag: ""         # default: the tag or digest that the repository ends in, else the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: [] # names

# owner: Corral places jobs on the cluster's nodes, and may read all nodes and pods.
# tenant: it has rights in the jobs' namespace alone, and Kubernetes places the jobs.
mode: owner

jobs:
  namespace: ""          # default: the release's namespace, with -jobs after it
  createNamespace: true  # false for one that exists. It stays after an uninstall, with its pods and claims
  podSecurity: baseline  # the Pod Security level of a namespace that the chart creates

# With more than one, a leader serves and the others stand by. That needs a database, and a ReadWriteMany volume.
replicas: 1

# PostgreSQL in place of SQLite.
database:
  secret: ""  # a Secret of the release's namespace, with a URL like postgresql://corral:PASSWORD@db/corral
  key: uri

# corral.yaml. The chart sets listen, backend, failover, and mode and namespace under kubernetes.
settings: {}

# The first admin is made at the first start. Later changes here have no effect.
admin:
  name: admin
  passwordSecret: ""  # a Secret of the release's namespace. Without one, the notes tell how to add an admin
  passwordKey: password

rbac:
  create: true
  readNodes: false  # lets a tenant see the nodes, to refuse jobs that fit none. An owner always does
  readMetrics: true # for the plots of a job's use. Set it to false if you lack that right, and so cannot grant it

serviceAccount:
  name: ""  # one that exists. Default: the chart makes one
  annotations: {}

# Logs, uploads and SQLite's file. The claim stays after an uninstall. SQLite needs a block device, not NFS.
storage:
  size: 50Gi
  className: ""  # default: the cluster's
  existingClaim: ""

service:
  type: ClusterIP
  port: 8080
  sshPort: 0  # opens the SSH port, unless it is 0
  annotations: {}

# With a host there is an Ingress. List its controller's addresses in settings.proxies.
ingress:
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 4Gi}

# Where the cluster assigns the numbers, as OpenShift does, set these to null.
user: 10001
group: 10001

nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podAnnotations: {}

# For files that the settings name, such as oidc.client_secret_file.
extraVolumes: []
extraVolumeMounts: []
extraEnv: []
