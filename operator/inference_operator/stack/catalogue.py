"""The components of every cluster's stack. Providers add their own through `ClusterNeeds`.

Most of these charts have no values schema, and ignore a mistyped key. `make test-upstream` checks the values.
"""

from typing import Any

from inference_operator.gateway import names
from inference_operator.kube.kinds import Kind
from inference_operator.kube.needs import Component, ComponentRole, NodeSet, WorkloadPlacement

MONITORING_NAMESPACE = "modelplane-monitoring"

ENVOY_GATEWAY = Component(
    name="gateway-helm",
    repository="oci://docker.io/envoyproxy",
    version="v1.9.0",
    namespace=names.PROXY_NAMESPACE,
    role=ComponentRole.SERVING,
    # That admission policy is cluster-wide, and would govern other people's Gateway API CRDs.
    values={"crds": {"gatewayAPI": {"safeUpgradePolicy": {"enabled": False}}}},
    placements=(
        WorkloadPlacement(NodeSet.HOST_POOL, ("deployment", "pod")),
        WorkloadPlacement(NodeSet.HOST_POOL, ("certgen", "job")),
    ),
    registry_values=(("global", "imageRegistry"),),
    provides=(
        names.GATEWAY_CLASS,
        names.GATEWAY,
        names.HTTP_ROUTE,
        names.ENVOY_PROXY,
        names.SECURITY_POLICY,
        names.CLIENT_TRAFFIC_POLICY,
        names.BACKEND_TRAFFIC_POLICY,
    ),
    image_suffix="envoyproxy/gateway",
)

LEADER_WORKER_SET = Component(
    name="lws",
    repository="oci://registry.k8s.io/lws/charts",
    version="0.10.0",
    namespace="lws-system",  # its CRD names this namespace
    role=ComponentRole.SERVING,
    # The chart asks for a whole CPU, which is half of a system node.
    values={"resources": {"requests": {"cpu": "100m", "memory": "256Mi"}}},
    placements=(WorkloadPlacement(NodeSet.HOST_POOL),),
    images={("image", "manager", "repository"): "registry.k8s.io/lws/lws"},
    provides=(Kind("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet"),),
    image_suffix="lws",
)

NODE_FEATURE_DISCOVERY = Component(
    name="node-feature-discovery",
    repository="oci://registry.k8s.io/nfd/charts",
    version="0.19.0",
    namespace="node-feature-discovery",
    role=ComponentRole.SERVING,
    placements=(
        WorkloadPlacement(NodeSet.HOST_POOL, ("master",)),  # the prune Job follows the master
        WorkloadPlacement(NodeSet.HOST_POOL, ("gc",)),
        WorkloadPlacement(NodeSet.EVERY_NODE, ("worker",)),
    ),
    images={("image", "repository"): "registry.k8s.io/nfd/node-feature-discovery"},
    privileged=True,
    image_suffix="node-feature-discovery",
)

DRA_DRIVER = Component(
    name="dra-driver-nvidia-gpu",
    repository="oci://registry.k8s.io/dra-driver-nvidia/charts",
    version="0.4.1",
    namespace="dra-driver-nvidia-gpu",
    role=ComponentRole.SERVING,
    values={
        # The chart refuses to hand out GPUs until this confirms that no device plugin shares its nodes.
        "gpuResourcesEnabledOverride": True,
        "resources": {"computeDomains": {"enabled": False}},
    },
    placements=(
        WorkloadPlacement(NodeSet.GPU_NODES, ("kubeletPlugin",)),
        WorkloadPlacement(NodeSet.HOST_POOL, ("controller",)),  # runs only if a user turns compute domains on
    ),
    images={("image", "repository"): "registry.k8s.io/dra-driver-nvidia/dra-driver-nvidia-gpu"},
    privileged=True,
    installs_without_node=True,
    image_suffix="dra-driver-nvidia-gpu",
)

DEVICE_PLUGIN = Component(
    name="nvidia-device-plugin",
    repository="https://nvidia.github.io/k8s-device-plugin",
    version="0.20.0",
    namespace="nvidia-device-plugin",
    role=ComponentRole.SERVING,
    placements=(WorkloadPlacement(NodeSet.GPU_NODES),),
    images={("image", "repository"): "nvcr.io/nvidia/k8s-device-plugin"},
    privileged=True,
    applies_crds=False,
    installs_without_node=True,
    image_suffix="k8s-device-plugin",
)

PROMETHEUS = Component(
    name="kube-prometheus-stack",
    repository="https://prometheus-community.github.io/helm-charts",
    version="88.5.3",
    namespace=MONITORING_NAMESPACE,
    role=ComponentRole.MONITORING,
    values={
        "fullnameOverride": "modelplane",
        "grafana": {"enabled": False},
        "alertmanager": {"enabled": False},
        # A managed control plane hides these, and each would put a Service in kube-system.
        **{
            part: {"enabled": False}
            for part in ("kubeControllerManager", "kubeScheduler", "kubeEtcd", "kubeProxy", "coreDns")
        },
        "prometheusOperator": {
            "admissionWebhooks": {"enabled": False},
            # Left on, it would mount a Secret that only the webhooks' Job creates.
            "tls": {"enabled": False},
            # Prometheus's operator makes this Service, so no uninstall would remove it from kube-system.
            "kubeletService": {"namespace": MONITORING_NAMESPACE},
        },
        "kubelet": {"namespace": MONITORING_NAMESPACE},
        # It listens on the node, where the usual 9100 may belong to someone else's node-exporter.
        "prometheus-node-exporter": {"service": {"port": 19100, "targetPort": 19100}},
        # Otherwise only objects labelled with this release count, and dcgm-exporter is never scraped.
        "prometheus": {
            "prometheusSpec": {
                f"{kind}SelectorNilUsesHelmValues": False for kind in ("serviceMonitor", "podMonitor", "rule")
            }
        },
    },
    placements=(
        WorkloadPlacement(NodeSet.HOST_POOL, ("prometheusOperator",)),
        WorkloadPlacement(NodeSet.HOST_POOL, ("prometheusOperator", "admissionWebhooks", "patch")),
        WorkloadPlacement(NodeSet.HOST_POOL, ("prometheus", "prometheusSpec")),
        WorkloadPlacement(NodeSet.HOST_POOL, ("kube-state-metrics",)),
        WorkloadPlacement(NodeSet.HOST_POOL, ("grafana",)),
        WorkloadPlacement(NodeSet.HOST_POOL, ("alertmanager", "alertmanagerSpec")),
        WorkloadPlacement(NodeSet.EVERY_NODE, ("prometheus-node-exporter",)),
    ),
    registry_values=(("global", "imageRegistry"),),
    privileged=True,
    provides=(Kind("monitoring.coreos.com/v1", "ServiceMonitor"),),
    installs_without_node=True,
    image_suffix="prometheus-operator",
)

DCGM_EXPORTER = Component(
    name="dcgm-exporter",
    repository="https://nvidia.github.io/dcgm-exporter/helm-charts",
    version="4.8.2",
    namespace=MONITORING_NAMESPACE,
    role=ComponentRole.MONITORING,
    placements=(WorkloadPlacement(NodeSet.GPU_NODES),),
    images={("image", "repository"): "nvcr.io/nvidia/k8s/dcgm-exporter"},
    after=(PROMETHEUS.name,),  # for the ServiceMonitor CRD
    privileged=True,
    installs_without_node=True,
    image_suffix="dcgm-exporter",
)

# Helm processes are few, and are handed out in this order.
CATALOGUE = (
    ENVOY_GATEWAY,
    DRA_DRIVER,
    DEVICE_PLUGIN,
    LEADER_WORKER_SET,
    NODE_FEATURE_DISCOVERY,
    PROMETHEUS,
    DCGM_EXPORTER,
)


def driver_values(component: Component, driver_root: str) -> dict[str, Any]:
    """Return the values that point a GPU daemon at a driver outside the node's root file system."""
    if driver_root == "/":
        return {}
    if component in (DRA_DRIVER, DEVICE_PLUGIN):
        return {"nvidiaDriverRoot": driver_root}
    if component is DCGM_EXPORTER:
        # On such nodes the container runtime does not inject the driver's library and devices.
        return {
            "extraHostVolumes": [{"name": "driver", "hostPath": driver_root}],
            # That only declares the volume. This list replaces the chart's, which mounts the counters.
            "extraVolumeMounts": [
                {"name": "driver", "mountPath": driver_root, "readOnly": True},
                {
                    "name": "exporter-metrics-volume",
                    "mountPath": "/etc/dcgm-exporter/default-counters.csv",
                    "subPath": "default-counters.csv",
                },
            ],
            "extraEnv": [{"name": "LD_LIBRARY_PATH", "value": f"{driver_root}/lib64"}],
            "securityContext": {"privileged": True, "allowPrivilegeEscalation": True},
        }
    return {}
