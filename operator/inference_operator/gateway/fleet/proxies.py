"""The manifests of a fleet gateway's proxies. Pure.

Each pod is stock Envoy and a stock Python image that runs sidecar.py. Both read one Secret, and neither has
any access to Kubernetes.
"""

import base64
from importlib.resources import files

from inference_operator.api.inference_gateway import InferenceGatewaySpec
from inference_operator.gateway.cluster import manifests as cluster_gateway
from inference_operator.gateway.cluster.request import GatewayRequest
from inference_operator.gateway.fleet import names
from inference_operator.gateway.fleet.config import HOLD_SECONDS, MIB, Config
from inference_operator.gateway.fleet.envoy.bundle import ENVOY_ARGUMENTS, bootstrap
from inference_operator.gateway.fleet.envoy.memory import MAX_HEAP_MIB
from inference_operator.kube.apply import digest, manifest
from inference_operator.kube.kinds import DEPLOYMENT, SECRET, SERVICE, Object
from inference_operator.serving.names import POD_DISRUPTION_BUDGET

SIDECAR_IMAGE = "docker.io/library/python:3.13-slim"
# A Secret holds 1 MiB, and the sidecar's source is in it too.
MAX_BUNDLE_BYTES = 1_000_000
# What the sidecar can unpack within its memory limit. Repetitive files compress far beyond that.
MAX_UNPACKED_BYTES = 16 * MIB
NAMESPACE_LABELS = {"pod-security.kubernetes.io/enforce": "restricted"}

_MOUNT, _WORKING_DIRECTORY = "/etc/gateway", "/run/gateway"
_SCRIPT, _BUNDLE = "sidecar.py", "bundle.json.gz"
# A stopping proxy must outlast the requests that it holds, and then their answers.
_GRACE_SECONDS = HOLD_SECONDS + 600
_NOBODY = 65532


def bundle_secret(packed: bytes) -> Object:
    """Return the Secret with the sidecar and Envoy's files."""
    data = {_SCRIPT: _sidecar_source(), _BUNDLE: packed}
    encoded = {key: base64.b64encode(value).decode() for key, value in data.items()}
    return manifest(SECRET, names.NAME, names.NAMESPACE, type="Opaque", data=encoded)


def service(spec: InferenceGatewaySpec, request: GatewayRequest) -> Object:
    """Return the load balancer."""
    fields = cluster_gateway.load_balancer(request, exposure=spec.exposure, allowed_cidrs=spec.allowed_cidrs)
    annotations = fields.pop("annotations", {}) | {cluster_gateway.EXPOSURE: spec.exposure}
    port = {"name": "https", "port": 443, "targetPort": Config.port, "protocol": "TCP"}
    wanted = manifest(
        SERVICE, names.NAME, names.NAMESPACE, spec={**fields, "selector": names.POD_LABELS, "ports": [port]}
    )
    wanted["metadata"]["annotations"] = annotations
    return wanted


def peers_service() -> Object:
    """Return the headless Service whose name resolves to every ready proxy."""
    port = {"name": "limits", "port": names.LIMITS_PORT, "protocol": "TCP"}
    spec = {"clusterIP": "None", "selector": names.POD_LABELS, "ports": [port]}
    return manifest(SERVICE, names.PEERS, names.NAMESPACE, spec=spec)


def deployment(
    spec: InferenceGatewaySpec, request: GatewayRequest, envoy_image: str, sidecar_image: str
) -> Object:
    """Return the proxies. Only what a running pod cannot take up is in the template, and so restarts them."""
    pod = {
        **request.scheduling,
        "topologySpreadConstraints": cluster_gateway.spread(request, names.POD_LABELS),
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": _GRACE_SECONDS,
        # With the default of 5, a provider's name is first tried under each of the cluster's own domains.
        "dnsConfig": {"options": [{"name": "ndots", "value": "1"}]},
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _NOBODY,
            "runAsGroup": _NOBODY,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "initContainers": [_python("unpack", sidecar_image, "unpack")],
        "containers": [_envoy(envoy_image), _sidecar(sidecar_image, request)],
        "volumes": [
            {"name": "bundle", "secret": {"secretName": names.NAME}},
            # The files hold keys, so they stay off the node's disk.
            {"name": "run", "emptyDir": {"medium": "Memory"}},
        ],
    }
    annotations = {
        "modelplane.ai/startup-files": digest([bootstrap(), _sidecar_source().decode()]),
        # cluster-autoscaler never removes the node of a pod with an emptyDir unless it is told that it may.
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "true",
    }
    fields = {
        "replicas": spec.replicas,
        "selector": {"matchLabels": names.POD_LABELS},
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
        "template": {"metadata": {"labels": names.POD_LABELS, "annotations": annotations}, "spec": pod},
    }
    return manifest(DEPLOYMENT, names.NAME, names.NAMESPACE, spec=fields)


def disruption_budget() -> Object:
    """Return the budget that lets drains take one proxy at a time."""
    spec = {
        "selector": {"matchLabels": names.POD_LABELS},
        "maxUnavailable": 1,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
    }
    return manifest(POD_DISRUPTION_BUDGET, names.NAME, names.NAMESPACE, spec=spec)


def _envoy(image: str) -> Object:
    def sidecar(path: str) -> Object:
        return {"httpGet": {"path": path, "port": names.SIDECAR_PORT}}

    return _container(
        "envoy",
        image,
        # Envoy would otherwise start a worker, with its own connections, for each of the node's cores.
        args=[*ENVOY_ARGUMENTS, "--concurrency", "2"],
        ports=[
            {"name": "https", "containerPort": Config.port},
            {"name": "limits", "containerPort": names.LIMITS_PORT},
        ],
        readinessProbe={**sidecar("/ready"), "periodSeconds": 2, "timeoutSeconds": 10, "failureThreshold": 3},
        lifecycle={"preStop": sidecar("/drained")},
        # The margin over the heap is for the Lua scripts' copies of request bodies.
        resources={
            "requests": {"cpu": "100m", "memory": "256Mi"},
            "limits": {"memory": f"{MAX_HEAP_MIB + 512}Mi"},
        },
    )


def _sidecar(image: str, request: GatewayRequest) -> Object:
    # Under the Local traffic policy, a load balancer takes up to 30 seconds to leave a stopping pod's node.
    drain = ("--drain-seconds", "35" if request.needs.local_traffic_policy else "10")
    address = ("--address", "0.0.0.0", "--port", str(names.SIDECAR_PORT))
    container = _python("sidecar", image, "serve", *address, *drain)
    return container | {"ports": [{"name": "metrics", "containerPort": names.SIDECAR_PORT}]}


def _python(name: str, image: str, command: str, *options: str) -> Object:
    container = _container(
        name,
        image,
        command=["python", f"{_MOUNT}/{_SCRIPT}", command, f"{_MOUNT}/{_BUNDLE}", *options],
        resources={"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": "256Mi"}},
    )
    container["volumeMounts"].append({"name": "bundle", "mountPath": _MOUNT, "readOnly": True})
    return container


def _container(name: str, image: str, **fields: object) -> Object:
    return {
        "name": name,
        "image": image,
        **fields,
        "workingDir": _WORKING_DIRECTORY,
        "volumeMounts": [{"name": "run", "mountPath": _WORKING_DIRECTORY}],
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }


def _sidecar_source() -> bytes:
    return (files("inference_operator.gateway.fleet") / _SCRIPT).read_bytes()
