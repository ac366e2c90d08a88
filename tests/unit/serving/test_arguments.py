import pytest

from inference_operator.api.container import Container
from inference_operator.serving.arguments import (
    Repository,
    max_running_requests,
    repository_folders,
    served_model_name,
    with_cache,
)
from inference_operator.serving.command_line import CommandLine
from tests.support.models import from_secret, gang, member
from tests.support.replicas import workloads

CACHED = {"modelCacheRef": {"name": "weights"}}
SCRIPT = "# it's a comment\nexec vllm serve org/model \\\n  --served-model-name 'my chat'"


def shell(script):
    return {"command": ["sh", "-c", script]}


@pytest.mark.parametrize(
    ("container", "fields", "name"),
    [
        ({"args": ["--model=org/model", "--served-model-name", "chat", "alias"]}, {}, "chat"),
        ({"args": ["--served_model_name=chat"]}, {}, "chat"),
        ({"args": ["--model", "org/model"]}, {}, "org/model"),
        ({"args": ["org/model", "--dtype=half"]}, {}, "org/model"),
        (
            {"command": ["python3", "-m", "sglang.launch_server", "--model-path", "org/model"]},
            {},
            "org/model",
        ),
        ({"command": ["/bin/sh", "-c"], "args": [SCRIPT]}, {}, "my chat"),
        ({"args": ["--model=$(MODEL)"], "env": [{"name": "MODEL", "value": "org/model"}]}, {}, "org/model"),
        ({"args": ["--dtype=half"]}, CACHED, "/mnt/models"),
        ({"args": ["--model=org/model"]}, {"serving": {"modelName": "given"}}, "given"),
        ({"args": ["--model=$(FROM_A_SECRET)"]}, {}, None),
        ({"command": ["bash", "-c", "vllm serve 'unclosed"]}, {}, None),
        ({}, {}, None),
        (
            shell("vllm serve a/b -tp $(nvidia-smi -L | wc -l) -pp $((2*2)) --served-model-name chat"),
            {},
            "chat",
        ),
        (shell("M=a/b; vllm serve $M --served-model-name ${M##*/}"), {}, None),
        (shell("MORE='--served-model-name chat --port 9000'; vllm serve a/b $MORE"), {}, "chat"),
        ({"args": ["--served-model-name=$(MODELPLANE_SERVED_MODEL_NAME)"]}, {}, "team/chat"),
        ({"args": ["org/model"]}, CACHED, "org/model"),
        ({"args": ["/mnt/models"]}, CACHED, "/mnt/models"),
        ({"command": ["llama-server", "--model", "/m.gguf"]}, {}, "/m.gguf"),
    ],
)
def test_the_name_that_an_engine_knows_is_read_from_its_command_line(container, fields, name):
    assert served_model_name(workloads(member(**container), **fields).replica) == name


def test_in_a_gang_the_leader_names_the_model():
    leader, worker = gang(args=["--model=leader"])[0], gang(args=["--model=worker"])[1]
    assert served_model_name(workloads(worker, leader).replica) == "leader"


REPOSITORY = Repository("org/model")
NAME = "--served-model-name=org/model"
SGLANG = ["python3", "-m", "sglang.launch_server"]
MODEL = [{"name": "MODEL", "value": "org/model"}]


def engine(**fields) -> Container:
    return Container.model_validate({"name": "engine", "image": "engine:1", **fields})


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"args": ["org/model", "--dtype=half"]}, f"/mnt/models {NAME} --dtype=half"),
        ({"args": ["--model=org/model"]}, f"--model=/mnt/models {NAME}"),
        ({"args": ["--model", "Org/Model"]}, "--model /mnt/models --served-model-name=Org/Model"),
        (
            {"args": ["--served-model-name", "a", "org/model", "--model", "org/model"]},
            "--served-model-name a org/model --model /mnt/models",
        ),
        ({"args": ["--trust-remote-code", "org/model"]}, f"--trust-remote-code --model=/mnt/models {NAME}"),
        ({"args": ["--port", "80", "org/model"]}, f"--port 80 --model=/mnt/models {NAME}"),
        ({"args": ["serve", "org/model"]}, f"serve /mnt/models {NAME}"),
        ({"args": ["org/model", "--tokenizer=org/model"]}, f"/mnt/models {NAME} --tokenizer=/mnt/models"),
        ({"args": ["--model=$(MODEL)"], "env": MODEL}, f"--model=/mnt/models {NAME}"),
        ({"args": ["--tokenizer", "a/b"]}, "--tokenizer a/b --model=/mnt/models"),
        ({"command": ["vllm", "serve", "org/model"], "args": ["-q"]}, f"vllm serve /mnt/models {NAME} -q"),
        (
            {"command": ["vllm", "serve"], "args": ["--dtype=half"]},
            "vllm serve --model=/mnt/models --dtype=half",
        ),
        (
            {"command": SGLANG, "args": ["--model-path", "org/model"]},
            f"{' '.join(SGLANG)} --model-path /mnt/models {NAME}",
        ),
        ({"args": [*SGLANG, "--tp=2"]}, f"{' '.join(SGLANG)} --model-path=/mnt/models --tp=2"),
        (
            {"command": ["sglang", "serve", "--model_path=org/model"]},
            f"sglang serve --model_path=/mnt/models {NAME}",
        ),
        (
            {"command": ["sh", "-c", 'exec vllm serve "$@"', "--"], "args": ["org/model"]},
            f'sh -c exec vllm serve "$@" -- /mnt/models {NAME}',
        ),
    ],
)
def test_every_usual_way_to_name_the_model_loads_the_cache_under_the_same_name(given, expected):
    cached = with_cache(engine(**given), REPOSITORY)
    assert " ".join([*cached.command, *cached.args]) == expected
    assert repository_folders(cached, REPOSITORY) == []


@pytest.mark.parametrize(
    "script",
    [
        "vllm serve {} --dtype half",
        "hf download org/model && exec /usr/bin/vllm serve \\\n  {} 2>&1 | tee log # serve org/model",
        "ray start --head; python3 -m vllm.entrypoints.openai.api_server --model {}; sleep 1",
        "M=org/model\nif [ $(RANK) = 0 ]; then vllm serve {}; else vllm serve {} --headless; fi",
    ],
)
@pytest.mark.parametrize("written", ["org/model", '"org/model"', "$MODEL", '"${MODEL}"', "$(MODEL)"])
def test_in_a_script_only_the_engines_model_is_replaced(script, written):
    given = engine(command=["/bin/bash", "-ec"], args=[script.replace("{}", written)], env=MODEL)
    assert with_cache(given, REPOSITORY).args == [script.replace("{}", f"/mnt/models {NAME}")]


@pytest.mark.parametrize(
    "args",
    [
        ["/mnt/models"],
        ["/mnt/models/q4.gguf"],
        ["--async-scheduling", "/mnt/models"],
        ["other/model"],
        ["org/model-2"],
        ["org/model", "--revision=v2"],
    ],
)
def test_arguments_that_name_the_cache_or_other_weights_are_left_alone(args):
    assert with_cache(given := engine(args=args), REPOSITORY) == given
    assert repository_folders(given, REPOSITORY) == []


@pytest.mark.parametrize(
    "given",
    [
        {"args": ["$(MODEL)"], "env": [from_secret("MODEL", "settings", "model")]},
        {"command": ["vllm", "serve", "--config", "/etc/vllm.yaml"]},
        {"command": ["sh", "-c", "vllm serve --port 8000 $OPTIONS"]},
        {"command": ["/app/start.sh"]},
        {"args": ["--config", "/etc/vllm.yaml"]},
        shell("ALL='org/model --port 9000'; vllm serve $ALL"),
        {"args": ["--dtype=half", "$(FROM_A_CONFIG_MAP)"]},
        {"args": ["org/model", "--config=/etc/vllm.yaml"]},
    ],
)
def test_a_model_that_is_named_out_of_sight_is_found_in_the_working_directory(given):
    assert with_cache(engine(**given), REPOSITORY) == engine(**given)
    assert "/vllm-workspace/org/model" in repository_folders(engine(**given), REPOSITORY)
    assert repository_folders(engine(**given, workingDir="/app/"), REPOSITORY) == ["/app/org/model"]


def test_variables_that_refer_to_each_other_stay_small():
    env = [{"name": "A", "value": "$B" * 128}, {"name": "B", "value": "x" * 256}]
    line = CommandLine(engine(command=["sh", "-c", f"vllm serve {'$(A)' * 100}"], env=env))
    assert len(line.engine.model.text) < 4096
    assert not line.engine.model.is_known


@pytest.mark.parametrize(
    ("container", "copies", "slots"),
    [
        ({"args": ["org/model", "--max-num-seqs", "4"]}, 1, 4),
        ({"args": ["org/model", "--max_num_seqs=4"]}, 3, 12),
        ({"command": SGLANG, "args": ["--max-running-requests=8"]}, 1, 8),
        (shell("vllm serve org/model --max-num-seqs $FROM_A_SECRET"), 1, None),
        ({"args": ["org/model", "--max-num-seqs=0"]}, 1, None),
        ({"args": ["org/model", "--max-num-seqs=4", "-dp", "8"]}, 1, None),
        ({"args": ["org/model"]}, 1, None),
    ],
)
def test_how_many_requests_a_replica_runs_is_read_from_its_command_line(container, copies, slots):
    assert max_running_requests(workloads(member(**container), copies=copies).replica) == slots
