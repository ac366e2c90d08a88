image:
  # Where you pushed the image that the Dockerfile builds.
  repository: inference-operator
  # By default, the chart's appVersion.
  tag: ""
  # Pins the image, and wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Marks this fleet's cloud resources. By default, the UID of the kube-system namespace. Pin it: a rebuilt
# control cluster finds its clusters again only under the same id.
fleetId: ""

# The values of spec.cluster.source that may be used. A cloud's SDK is loaded only with its first cluster.
allowedSources: [EKS, GKE, Nebius, Existing]

# Where the operator's traffic comes from. These join every API server allow-list, so that no list locks the
# operator out.
egressCIDRs: []

log:
  # debug, info, warning or error.
  level: info
  # text or json.
  format: text

stack:
  # An oci:// prefix, an https:// repository or a mounted folder that replaces every chart's own source.
  chartSource: ""
  # A registry prefix that replaces the registry of every image in the serving stack.
  imageRegistry: ""
  # How many Helm processes may run at once. Each needs up to 200 MiB of resources.limits.memory.
  helmProcesses: 3

modelCache:
  # The image that downloads models. It needs Python, and pip unless it has huggingface_hub. By default, the
  # official slim Python image.
  image: ""
  # The base URL of a Hugging Face mirror.
  huggingFaceEndpoint: ""

clouds:
  # host:port of the GKE API, the base URL of Google's REST APIs and host:port of the Nebius API, where those
  # are not the public ones. For AWS, set AWS_ENDPOINT_URL in extraEnv.
  gkeEndpoint: ""
  googleApiEndpoint: ""
  nebiusEndpoint: ""
  # Multiplies the rate at which each account and region is called.
  rateFactor: 1

# Waits and deadlines in seconds, such as {resyncSeconds: 120}. `inference-operator run --help` lists each with
# its default: --resync-seconds there is resyncSeconds here.
intervals: {}

# One replica leads and any others stand by.
replicas: 1

# Serves /healthz, /readyz and /metrics.
port: 8080

crds:
  # Installs and upgrades the CRDs. Uninstalling never removes them. Turn this off if you apply crds/ yourself.
  install: true

deletionProtection:
  # Makes the API server refuse to delete an InferenceCluster that has spec.deletionProtection. Without it the
  # object turns Terminating, though the operator still deletes nothing.
  admissionPolicy: true

roles:
  # Adds the chart's -view and -edit ClusterRoles to Kubernetes' view, edit and admin, so that whoever may edit
  # a namespace may serve models from it. Turn this off to bind the two yourself, to chosen teams.
  aggregate: true
  # The groups that may read InferenceClasses. On a GKE control cluster, system:authenticated is left out,
  # since there it is anyone with a Google account.
  classReaders: ["system:authenticated"]

serviceAccount:
  # By default, named after the release.
  name: ""
  # For the pod's own cloud identity: eks.amazonaws.com/role-arn or iam.gke.io/gcp-service-account.
  annotations: {}

metrics:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor:
    enabled: false
    interval: 30s
    # Whatever your Prometheus selects ServiceMonitors by.
    labels: {}
  alerts:
    enabled: false
    # Whatever your Prometheus selects PrometheusRules by.
    labels: {}
    # For a model that has served within the last day.
    modelDownFor: 2m
    # For any model. It is long enough for a new one to get a node and load.
    modelNotServingFor: 1h
    # Longer than a cloud takes to create a cluster.
    clusterNotReadyFor: 30m
    poolBlockedFor: 30m
    gpusIdleFor: 2h
    deletionStuckSeconds: 3600
    reservationEndingSeconds: 21600
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

resources:
  requests:
    cpu: 100m
    # With all three clouds' SDKs loaded, the operator takes about 260 MiB.
    memory: 320Mi
  limits:
    # Helm runs in the same container.
    memory: 1Gi

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
