"""`inference-operator run`, with a flag and an environment variable for each setting."""

import os
import typing
from collections.abc import Callable
from typing import Any

import click
import uvloop
from pydantic import ValidationError

from inference_operator import logs, tasks
from inference_operator.clock import Clock
from inference_operator.settings import ENV_PREFIX, Settings


class CannotRun(click.ClickException):
    exit_code = 2


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _is_list(name: str) -> bool:
    return typing.get_origin(Settings.model_fields[name].annotation) is tuple


def _setting_options(command: Callable[..., None]) -> Callable[..., None]:
    for name, field in reversed(Settings.model_fields.items()):
        default = ",".join(field.default) if _is_list(name) else field.default
        summary = " ".join((field.description or "").split())
        command = click.option(
            _flag(name),
            envvar=f"{ENV_PREFIX}{name.upper()}",
            metavar="LIST" if _is_list(name) else "VALUE",
            help=summary if default == "" else f"{summary} [default: {default}]",
        )(command)
    return command


def parse_settings(options: dict[str, str | None]) -> Settings:
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    for name in filter(_is_list, given):
        given[name] = [item.strip() for item in given[name].split(",") if item.strip()]
    try:
        return Settings.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        raise CannotRun(f"{_flag(str(first['loc'][0]))}: {first['msg']}, not {first['input']!r}.") from error


async def _run(settings: Settings, kubeconfig: str | None, context: str | None) -> None:
    # Imported here, so that --help does not wait for Kopf to load.
    from inference_operator.kube.login import LoginError, control_endpoint
    from inference_operator.runtime.collector import collect_garbage
    from inference_operator.runtime.operator import StartupError, run_operator

    collector = tasks.supervise("collect garbage", collect_garbage)
    try:
        await run_operator(settings, await control_endpoint(kubeconfig, context, Clock()))
    except (LoginError, StartupError) as error:
        raise CannotRun(str(error)) from error
    finally:
        await tasks.cancel(collector)


@click.command()
@click.option(
    "--kubeconfig", help="The control cluster. By default KUBECONFIG, the pod's own, or ~/.kube/config."
)
@click.option("--context", help="The kubeconfig context to use.")
@_setting_options
def run(kubeconfig: str | None, context: str | None, **options: str | None) -> None:
    """Run the operator.

    Each setting is also an environment variable: --log-level is INFERENCE_OPERATOR_LOG_LEVEL.
    """
    settings = parse_settings(options)
    logs.configure(settings)
    # By default libuv looks up two names at a time, so two clusters with dead DNS would hold up all others.
    os.environ.setdefault("UV_THREADPOOL_SIZE", "32")
    # asyncio's own loop fills a buffer of 256 KiB for each TLS connection, and a fleet has thousands.
    uvloop.run(_run(settings, kubeconfig, context))
