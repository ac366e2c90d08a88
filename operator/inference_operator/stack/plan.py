"""Which releases a cluster should have, and with which values. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from inference_operator.api.inference_cluster import ComponentMode, ComponentSpec, StackSpec
from inference_operator.kube.apply import digest
from inference_operator.kube.kinds import Object
from inference_operator.kube.needs import ClusterNeeds, Component, ValuePath
from inference_operator.stack import catalogue
from inference_operator.stack.contract import StackRequest
from inference_operator.stack.placement import scheduling

RELEASE_PREFIX = "mp-"
# The first Kubernetes version that serves resource.k8s.io/v1.
DRA_MINIMUM = (1, 34)

_OTHER_ALLOCATOR = {
    catalogue.DRA_DRIVER.name: catalogue.DEVICE_PLUGIN,
    catalogue.DEVICE_PLUGIN.name: catalogue.DRA_DRIVER,
}


@dataclass(frozen=True)
class PlannedComponent:
    """The desired state of one component."""

    component: Component
    mode: ComponentMode
    version: str
    values: Object
    # It has no place in this cluster, so it shows in status only while a release of it is left.
    unused: bool = False
    # The component that hands out the same GPUs, and must be gone before this one is installed.
    conflicts_with: Component | None = None
    # Why it cannot be installed, whatever the cluster holds.
    unmet_prerequisite: str | None = None
    # Its first installation may run a Job, which Helm waits for.
    needs_node: bool = True

    @property
    def name(self) -> str:
        return self.component.name

    @property
    def release(self) -> str:
        return RELEASE_PREFIX + self.name

    @cached_property
    def digest(self) -> str:
        """Identifies the desired release. It omits the chart's source, so a new mirror upgrades nothing."""
        return digest([self.name, self.version, self.values])


def plan_components(request: StackRequest, image_registry: str) -> list[PlannedComponent]:
    """Return the desired state of each component."""
    return [_plan(component, request, image_registry) for component in all_components(request.needs)]


def all_components(needs: ClusterNeeds) -> tuple[Component, ...]:
    """Return the cloud's components, and then those of every cluster."""
    return (*needs.components, *catalogue.CATALOGUE)


def effective_spec(component: Component, stack: StackSpec, needs: ClusterNeeds) -> ComponentSpec:
    """Return the user's settings for a component. One that has no place in this cluster is Disabled."""
    if _is_unused(component, stack, needs):
        return ComponentSpec(mode="Disabled")
    return stack.components.get(component.name) or ComponentSpec()


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> Object:
    """Merge values as Helm does: maps by key, all else replaced. A null stays, for Helm to act on."""
    result = dict(base)
    for key, value in over.items():
        both_maps = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both_maps else value
    return result


def mirrored(repository: str, registry: str) -> str:
    """Return an image repository with its registry replaced by a mirror's prefix, if there is a mirror."""
    return f"{registry.rstrip('/')}/{repository.partition('/')[2]}" if registry else repository


def _plan(component: Component, request: StackRequest, image_registry: str) -> PlannedComponent:
    stack = request.cluster.spec.stack
    spec = effective_spec(component, stack, request.needs)
    version = spec.version or component.version
    if _is_unused(component, stack, request.needs):
        return PlannedComponent(component, "Disabled", version, {}, unused=True)

    unmet_prerequisite = None
    if component is catalogue.DRA_DRIVER and _minor(request.version) < DRA_MINIMUM:
        unmet_prerequisite = (
            f"DRA needs Kubernetes 1.34 or later, and this cluster runs {request.version}. Upgrade it, or "
            "create the InferenceCluster again with spec.stack.gpuAllocation: DevicePlugin."
        )
    return PlannedComponent(
        component,
        spec.mode,
        version,
        merged(_our_values(component, request, image_registry), spec.values),
        conflicts_with=_OTHER_ALLOCATOR.get(component.name),
        unmet_prerequisite=unmet_prerequisite,
        needs_node=not component.installs_without_node or bool(spec.values or spec.version),
    )


def _is_unused(component: Component, stack: StackSpec, needs: ClusterNeeds) -> bool:
    """Return whether this is a GPU allocator that the spec did not choose, or that the cloud runs itself."""
    if component is catalogue.DEVICE_PLUGIN:
        return stack.gpu_allocation == "DRA" or needs.bundled_device_plugin
    return component is catalogue.DRA_DRIVER and stack.gpu_allocation == "DevicePlugin"


def _our_values(component: Component, request: StackRequest, image_registry: str) -> Object:
    values = merged(component.values, catalogue.driver_values(component, request.needs.driver_root))
    for placement in component.placements:
        values = _with(values, placement.path, scheduling(placement, request))
    if image_registry:
        for path, repository in component.images.items():
            values = _with(values, path, mirrored(repository, image_registry))
        for path in component.registry_values:
            values = _with(values, path, image_registry.rstrip("/"))
    prometheus = request.cluster.spec.stack.components.get(catalogue.PROMETHEUS.name)
    if component is catalogue.DCGM_EXPORTER and prometheus and prometheus.mode == "Disabled":
        values = _with(values, ("serviceMonitor", "enabled"), False)
    return values


def _with(values: Object, path: ValuePath, value: Any) -> Object:
    for key in reversed(path):
        value = {key: value}
    return merged(values, value)


def _minor(version: str) -> tuple[int, ...]:
    return version_numbers(version)[:2]


def version_numbers(version: str) -> tuple[int, ...]:
    """Return a version's numbers, such as (1, 6, 1) for v1.6.1-rc.2, or () if it is not a version."""
    core = version.removeprefix("v").partition("-")[0].partition("+")[0].split(".")
    return tuple(map(int, core)) if all(part.isdecimal() for part in core) else ()
