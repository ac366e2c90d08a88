"""The images that a routed replica runs besides its own."""

from dataclasses import dataclass

from inference_operator.gateway.names import ENVOY_IMAGE

_LLM_D_VERSION = "v0.9.0"


@dataclass(frozen=True)
class Images:
    """By default, they come from their makers' registries."""

    proxy: str = ENVOY_IMAGE
    sidecar: str = f"ghcr.io/llm-d/llm-d-router-disagg-sidecar:{_LLM_D_VERSION}"
    picker: str = f"ghcr.io/llm-d/llm-d-router-endpoint-picker:{_LLM_D_VERSION}"
