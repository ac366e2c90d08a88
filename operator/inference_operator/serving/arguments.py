"""Which model an engine loads, by what name it knows it, and how many requests it runs. Pure."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from inference_operator.api.container import Container
from inference_operator.api.model_replica import ModelReplica, ReplicaEngine
from inference_operator.api.template_rules import MODELS_PATH
from inference_operator.serving import names
from inference_operator.serving.command_line import SERVED_NAME_OPTION, CommandLine, Edit, Invocation

SERVED_MODEL_NAME = "MODELPLANE_SERVED_MODEL_NAME"

_LOAD_THE_CACHE = f"--model={MODELS_PATH}"
_BATCH_OPTIONS = ("--max-num-seqs", "--max-running-requests")
# With these, vLLM's limit holds for each of several ranks.
_RANK_OPTIONS = ("--data-parallel-size", "-dp")
_COUNT = re.compile(r"[0-9]{1,9}")
# The working directories of vLLM's and SGLang's images.
_WORKING_DIRECTORIES = ("/vllm-workspace", "/sgl-workspace/sglang")


@dataclass(frozen=True)
class Repository:
    """The Hugging Face repository that a cache's volume holds."""

    name: str
    revision: str = "main"

    def is_loaded_by(self, invocation: Invocation) -> bool:
        """Return whether the command would download these very files. The Hub ignores case."""
        model = invocation.model
        return model is not None and model.text.lower() == self.name.lower() and self.suits(invocation)

    def suits(self, invocation: Invocation) -> bool:
        """Return whether the command asks for no other revision."""
        revision = invocation.option("--revision")
        return revision is None or revision.text == self.revision


def with_cache(engine: Container, repository: Repository | None) -> Container:
    """Return the engine's container, made to load from the cache what it would otherwise download."""
    line = CommandLine(engine)
    first = line.engine
    if first.is_familiar and first.model is None and first.program is None and not first.option("--config"):
        return engine.model_copy(update={"args": [*engine.args, _LOAD_THE_CACHE]})
    familiar = [invocation for invocation in line.invocations if invocation.is_familiar]
    return line.edited(edit for invocation in familiar for edit in _edits(invocation, repository))


def with_cache_as_first_released(engine: Container) -> Container:
    """Return the container as release 0.1.0 ran it with a cache, which its running engines keep."""
    if engine.command or any(argument.partition("=")[0] == "--model" for argument in engine.args):
        return engine
    return engine.model_copy(update={"args": [*engine.args, _LOAD_THE_CACHE]})


def repository_folders(engine: Container, repository: Repository) -> list[str]:
    """Return where else to mount the cache, for an engine whose model is named out of the template's sight.

    Engines take a model's name for a folder if there is one, and look for it in their working directory.
    """
    invocation = CommandLine(engine).engine
    model = invocation.model
    is_plain = invocation.is_familiar and model is not None and model.is_known and model.is_editable
    if (is_plain and not invocation.may_hide_its_name) or not repository.suits(invocation):
        return []
    directories = (engine.working_dir.rstrip("/"),) if engine.working_dir else _WORKING_DIRECTORIES
    return [f"{directory}/{repository.name}" for directory in directories]


def offered_model_name(replica: ModelReplica) -> str:
    """Return the value of MODELPLANE_SERVED_MODEL_NAME."""
    metadata = replica.metadata
    return replica.spec.serving.model_name or f"{metadata.namespace}/{names.deployment_of(metadata)}"


def served_model_name(replica: ModelReplica) -> str | None:
    """Return the name that requests to the replica must give as `model`, or None if it cannot be told."""
    if replica.spec.serving.model_name:
        return replica.spec.serving.model_name
    engine = _server(replica.spec.engines[0])
    if replica.spec.model_cache_ref:
        engine = with_cache(engine, None)
    invocation = CommandLine(engine, {SERVED_MODEL_NAME: offered_model_name(replica)}).engine
    name = invocation.option(SERVED_NAME_OPTION) or invocation.model
    return name.text if name and name.is_known else None


def max_running_requests(replica: ModelReplica) -> int | None:
    """Return how many requests the replica runs before it queues any, if its command lines say so."""
    total = 0
    for engine in (each for each in replica.spec.engines if each.phase != "Prefill"):
        invocation = CommandLine(_server(engine)).engine
        limit = invocation.option(*_BATCH_OPTIONS)
        if not (limit and _COUNT.fullmatch(limit.text)) or invocation.option(*_RANK_OPTIONS):
            return None
        total += engine.copies * int(limit.text)
    return total or None


def _server(engine: ReplicaEngine) -> Container:
    """Return the container that takes the engine's requests."""
    return next(each for each in engine.members if each.role != "Worker").template.spec.engine


def _edits(invocation: Invocation, repository: Repository | None) -> Iterator[Edit]:
    model = invocation.model
    if model is None:
        # A configuration file or a variable may name the model.
        is_whole = all(word.is_known or word.text.startswith("--") for word in invocation.words)
        if invocation.program and is_whole and not invocation.option("--config"):
            option = f"--model-path={MODELS_PATH}" if invocation.is_sglang else _LOAD_THE_CACHE
            yield Edit(invocation.program, [option], keep=True)
    elif repository and repository.is_loaded_by(invocation) and not invocation.may_hide_its_name:
        # Clients go on calling the model by the repository's name.
        name = [] if invocation.option(SERVED_NAME_OPTION) else [f"{SERVED_NAME_OPTION}={model.text}"]
        # vLLM refuses a name for a model that is given by position anywhere but first.
        is_late = not invocation.is_sglang and invocation.has_late_positional
        yield Edit(model, [("--model=" if is_late else model.prefix) + MODELS_PATH, *name])
        tokenizer = invocation.option("--tokenizer", "--tokenizer-path")
        if tokenizer and tokenizer.text == model.text:
            yield Edit(tokenizer, [tokenizer.prefix + MODELS_PATH])
