import json

import pytest
import yaml
from click.testing import CliRunner

from inference_operator.cli.main import cli
from tests.support.manifests import cluster, manifest

GOOD = """\
apiVersion: modelplane.ai/v1alpha1
kind: InferenceCluster
metadata:
  name: prod
spec:
  cluster:
    source: EKS
    eks:
      region: us-east-1
  nodePools:
    - name: gpu
      className: l4
"""
BAD = GOOD + "      fabric: EFA\n"


def run(*arguments, stdin=None):
    return CliRunner().invoke(cli, ["validate", *map(str, arguments)], input=stdin, catch_exceptions=False)


def report(content):
    result = run("-o", "json", "-", stdin=content)
    document = json.loads(result.stdout)
    assert result.exit_code == (0 if document["valid"] else 1)
    return document


def test_every_error_has_its_file_line_and_field(tmp_path):
    path = tmp_path / "fleet.yaml"
    path.write_text(f"{GOOD}---\n{BAD}      minNodeCount: 2\n")
    result = run(path)
    assert result.exit_code == 1
    assert result.stdout.splitlines() == [
        f"{path}:26: InferenceCluster prod: spec.nodePools[0].fabric: must be a mapping, not text",
        "    hint: write `fabric: {type: EFA}`",
        f"{path}:27: InferenceCluster prod: spec.nodePools[0].minNodeCount: "
        "minNodeCount needs maxNodeCount; add it, or use nodeCount for a fixed size",
        "2 objects checked: 2 errors",
    ]


@pytest.mark.parametrize(
    ("old", "new", "hint"),
    [
        ("className: l4", "className: l4\n      max_node_count: 2", "did you mean maxNodeCount?"),
        ("className: l4", "className: l4\n      zones: us-east-1a", "write `zones: [us-east-1a]`"),
        ("className: l4", "className: l4\n      nodeCount: '2'", "remove the quotes"),
        ("className: l4", "className: l4\n      capacityType: spot", "did you mean Spot?"),
        ("us-east-1", "us-east-1\n      kubernetesVersion: 1.30", 'put it in quotes: "1.30"'),
        ("us-east-1", "us-east-1\n      suspend: true", "it belongs in spec"),
        ("className: l4", "className: l4\n    - other", "write `- {name: other}`"),
        ("InferenceCluster", "InferenceClusters", "did you mean InferenceCluster?"),
        ("modelplane.ai", "modelplane.io", "did you mean modelplane.ai/v1alpha1?"),
    ],
)
def test_a_near_miss_gets_a_hint(old, new, hint):
    assert [error["hint"] for error in report(GOOD.replace(old, new))["errors"]] == [hint]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_file_reads_the_same_however_it_was_saved(encoding, line_end):
    assert report(BAD.replace("\n", line_end).encode(encoding)) == report(BAD)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_needs_its_byte_order_mark(encoding):
    assert report(f"\ufeff{BAD}".encode(encoding)) == report(BAD)
    (error,) = report(BAD.encode(encoding))["errors"]
    assert "UTF-16 with a byte order mark" in error["message"]


def test_json_streams_and_lists_are_read_and_other_kinds_passed_over():
    emoji = cluster() | {"metadata": {"name": "a", "annotations": {"note": "🙂 \\ud83d\\ude42"}}}
    items = [cluster(pool={"name": "system"}), {"apiVersion": "v1", "kind": "Secret"}]
    stream = (
        json.dumps(emoji)
        + "\n"
        + json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent="\t")
    )
    document = report(stream)
    (error,) = document["errors"]
    assert (document["checked"], document["skipped"]) == (2, 1)
    assert '"system"' in stream.splitlines()[error["line"] - 1]


def test_anchors_and_merge_keys_are_followed():
    text = GOOD.replace("- name: gpu", "- &pool\n      name: gpu") + "    - <<: *pool\n      name: other\n"
    assert report(text)["valid"]
    assert "in the list twice" in report(text.replace("name: other", "nodeCount: 2"))["errors"][0]["message"]


def test_folders_are_read_as_kubectl_reads_them(tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "bad.yaml").write_text(BAD)
    assert run(tmp_path).exit_code == 2
    (tmp_path / "good.yml").write_text(GOOD)
    (tmp_path / "README.md").write_text("not: [yaml")
    assert run(tmp_path).exit_code == 0
    assert run("-R", tmp_path).exit_code == 1


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        pytest.param(ALIAS_BOMB, 17, "with aliases expanded", id="alias bomb"),
        pytest.param("a: &a [*a]", 1, "no finished anchor", id="alias to itself"),
        pytest.param("[" * 100_000, 1, "nesting depth", id="deep"),
        pytest.param('{"a":' * 100_000, 1, "nesting depth", id="deep JSON"),
        pytest.param("#" * (8 * 2**20 + 1), 1, "larger than 8 MiB", id="huge"),
        pytest.param(GOOD.replace("    eks", "\teks"), 8, "indent with spaces", id="tab"),
        pytest.param(GOOD.replace("prod", "{{ .Name }}"), 4, "render it first", id="template"),
        pytest.param(GOOD + "      className: h100\n", 13, "given twice", id="repeated key"),
        pytest.param(GOOD + "      nodeCount: " + "9" * 5000, 13, "whole number", id="huge number"),
        pytest.param(GOOD.replace("prod", "pr\x01d"), 4, "control characters", id="control character"),
        pytest.param((GOOD + "# café").encode("cp1252"), 13, "save the file as UTF-8", id="cp1252"),
        pytest.param("# nothing\n---\n", 1, "holds no object", id="empty"),
        pytest.param(f"```yaml\n{GOOD}```", 1, "Markdown fence", id="fence"),
        pytest.param(GOOD.replace("kind: ", "kind:\xa0"), 3, "no-break space", id="no-break space"),
        pytest.param("just words", 1, "needs apiVersion and kind", id="not an object"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(content, line, words):
    (error,) = report(content)["errors"]
    assert words in error["message"]
    assert error["line"] == line


def test_a_superseded_field_is_refused_with_what_to_write_instead():
    spec = {"origin": "https://a", "url": "https://a/v1"}
    (error,) = report(json.dumps(manifest("ModelEndpoint", spec)))["errors"]
    assert (error["field"], error["message"]) == ("spec.url", "unknown field")
    assert "its path in api.prefix" in error["hint"]


def test_checking_stops_after_a_hundred_errors_in_one_object():
    errors = report(GOOD + "".join(f"  field{n}: 1\n" for n in range(500)))["errors"]
    assert len(errors) == 101
    assert "checking stopped" in errors[-1]["message"]


def test_a_missing_file_is_one_line(tmp_path):
    result = run(tmp_path / "absent.yaml")
    assert result.exit_code == 2
    assert result.stderr == f"Error: Cannot read {tmp_path}/absent.yaml: No such file or directory\n"


def test_crds_prints_the_same_as_yaml_and_as_json():
    as_yaml, as_json = (CliRunner().invoke(cli, ["crds", "-o", form]).stdout for form in ("yaml", "json"))
    assert list(yaml.load_all(as_yaml, yaml.CSafeLoader)) == json.loads(as_json)["items"] != []
