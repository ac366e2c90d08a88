"""The names, labels and ports that a routed replica's pods and pickers find each other by.

They are in the engines' pod templates, so a change would restart those.
"""

from inference_operator.kube.kinds import Kind
from inference_operator.serving import names as serving

# On a picker's pods, with the replica's name. They lack the replica's own label, which counts as an engine's.
PICKER = "modelplane.ai/picker"
# On the pods that a picker chooses among, with the replica's name.
PICKED = "modelplane.ai/picked"
# The value of a prefill pod's `SERVES` label. No Service selects it, yet the pod is drained and monitored.
SERVES_PREFILL = "prefill"
# The picker reads these: a pod's phase, the names of its metrics, and which of the pool's ports it has.
PHASE = "llm-d.ai/role"
ENGINE_TYPE = "llm-d.ai/engine-type"
ACTIVE_PORTS = "llm-d.ai/active-ports"
# The request header in which a picker names the pod that it has chosen.
DESTINATION_HEADER = "x-gateway-destination-endpoint"

# Far from the ports that engines and their libraries use by default.
PROXY_PORT = 18400
SIDECAR_PORT = 18401
PICKER_PORT, PICKER_HEALTH_PORT, PICKER_METRICS_PORT = 9002, 9003, 9090

SERVICE_ACCOUNT = Kind("v1", "ServiceAccount")
ROLE = Kind("rbac.authorization.k8s.io/v1", "Role")
ROLE_BINDING = Kind("rbac.authorization.k8s.io/v1", "RoleBinding")


def picker(replica: str) -> str:
    """Return the name of every object that a replica has for its pickers."""
    return serving.unique_name(f"{replica}-picker")
