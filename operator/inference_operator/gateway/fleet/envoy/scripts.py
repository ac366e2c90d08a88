"""Assembles the Lua scripts from the files of the `lua` folder."""

import json
from importlib.resources import files

from inference_operator.gateway.fleet.config import Config, Service
from inference_operator.gateway.fleet.envoy.clusters import pools
from inference_operator.gateway.fleet.envoy.limits import peer_token
from inference_operator.gateway.fleet.envoy.memory import heap_for_large_requests


def front_script(config: Config) -> str:
    """Return the script that admits requests, with the services written into it as a table.

    Envoy copies metadata and filter contexts whole for each request, which takes 3 ms at 1,000 services.
    """
    return "\n".join(
        [
            f"local MAX_REQUEST_BYTES = {config.max_request_bytes}",
            f"local HEAP_FOR_LARGE_REQUESTS = {heap_for_large_requests()}",
            f'local PEER_TOKEN = "{peer_token(config)}"',
            f"local SERVICES = {{{','.join(map(_table_entry, config.services))}}}",
            *map(_source, ("body", "answer", "front")),
        ]
    )


def hop_script() -> str:
    """Return the script that fits a request to its endpoint."""
    return _source("hop")


def _table_entry(service: Service) -> str:
    """Return a service's route for each schema, how it balances, and whether it has a rate limit.

    The only text is Kubernetes names, and for those and booleans, JSON's literals are also Lua's.
    """
    fields: dict[str, str | bool] = {schema: pool.name for pool in pools(service) for schema in pool.schemas}
    fields |= {
        "hash": service.balancing == "PrefixCache",
        "split": service.split,
        "limited": service.requests_per_minute is not None,
    }
    table = ",".join(f"{key}={json.dumps(value)}" for key, value in fields.items())
    return f"[{json.dumps(service.name)}]={{{table}}}"


def _source(name: str) -> str:
    return (files("inference_operator.gateway.fleet") / "lua" / f"{name}.lua").read_text(encoding="utf-8")
