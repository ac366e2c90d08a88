"""What the gateway needs to know of the stack that it runs on. Pure."""

from inference_operator.gateway.cluster.request import GatewayRequest
from inference_operator.gateway.names import ENVOY_IMAGE, ENVOY_REPOSITORY
from inference_operator.kube.kinds import Object
from inference_operator.stack.catalogue import ENVOY_GATEWAY
from inference_operator.stack.contract import StackRequest
from inference_operator.stack.placement import on_host_pool
from inference_operator.stack.plan import effective_spec, mirrored

_DEFAULT_CONTROLLER = "gateway.envoyproxy.io/gatewayclass-controller"


def gateway_request(request: StackRequest, image_registry: str = "") -> GatewayRequest:
    """Return the desired state of the cluster's gateway."""
    return GatewayRequest(
        request.cluster,
        request.needs,
        request.host_pool,
        request.system_nodes,
        scheduling=on_host_pool(request),
        controller_name=_controller_name(request),
        image=_image(request, image_registry),
    )


def _image(request: StackRequest, registry: str) -> Object:
    """Return the proxies' image, or at most its repository if the user has chosen Envoy Gateway's version.

    Envoy Gateway's own default lacks Envoy's later security fixes.
    """
    spec = effective_spec(ENVOY_GATEWAY, request.cluster.spec.stack, request.needs)
    if spec.mode == "Install" and spec.version in (None, ENVOY_GATEWAY.version):
        return {"image": mirrored(ENVOY_IMAGE, registry)}
    return {"imageRepository": mirrored(ENVOY_REPOSITORY, registry)} if registry else {}


def _controller_name(request: StackRequest) -> str:
    """Return Envoy Gateway's controller name, which the user can change in its chart's values."""
    override = request.cluster.spec.stack.components.get(ENVOY_GATEWAY.name)
    settings = override.values if override else {}
    for key in ("config", "envoyGateway", "gateway"):
        inner = settings.get(key)
        settings = inner if isinstance(inner, dict) else {}
    return settings.get("controllerName") or _DEFAULT_CONTROLLER
