"""The commands against the sandbox, with the operator installed from a wheel."""

import asyncio
import json
import sys
import sysconfig
import time

import pytest
import yaml
from hatchling.builders.wheel import WheelBuilder

from tests.sandbox.processes import CommandError, run
from tests.support import manifests as support
from tests.support.manifests import ROOT

EXAMPLES = ROOT / "examples"


async def failure(command):
    with pytest.raises(CommandError) as caught:
        await command
    assert "Traceback" not in caught.value.stderr
    return caught.value


async def report(sandbox, *arguments, stdin=""):
    """A command's exit code and its JSON."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "inference_operator", *map(str, arguments), "--output=json"),
        stdin=asyncio.subprocess.PIPE if stdin else asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        env=await sandbox.users_environment(),
    )
    stdout, _ = await process.communicate(stdin.encode() or None)
    return process.returncode, json.loads(stdout)


def changes(plan):
    return {
        (each["action"], each["kind"], each.get("pool"))
        for cluster in plan["clusters"]
        for each in cluster["changes"]
    }


@pytest.fixture(scope="module")
async def installed(tmp_path_factory):
    """The bin folder of a new environment that holds the wheel, and borrows only its dependencies."""
    folder = tmp_path_factory.mktemp("wheel")
    builder = WheelBuilder(str(ROOT))
    (wheel,) = await asyncio.to_thread(list, builder.build(directory=str(folder), versions=["standard"]))
    await run(sys.executable, "-m", "venv", folder / "venv")
    programs = folder / "venv" / "bin"
    await run(programs / "pip", "install", "--no-index", "--no-deps", "--disable-pip-version-check", wheel)
    (site_packages,) = (folder / "venv").glob("lib/*/site-packages")
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    origin = await run(programs / "python", "-I", "-c", "import inference_operator as p; print(p.__file__)")
    assert origin.startswith(str(site_packages))
    return programs


async def test_plan_checks_every_cloud_and_writes_nothing(sandbox):
    started = time.time()
    files = [EXAMPLES / f"{cloud}.yaml" for cloud in ("eks", "gke", "nebius")]
    code, plan = await report(sandbox, "plan", *files)
    assert [(cluster["source"], cluster["problems"]) for cluster in plan["clusters"]] == [
        ("EKS", []),
        ("GKE", []),
        ("Nebius", []),
    ]
    assert code == 0
    for cluster in plan["clusters"]:
        assert {change["action"] for change in cluster["changes"]} - {"update"} == {"create"}
        assert {change.get("pool") for change in cluster["changes"]} > {None, "system"}
        cost = cluster["costPerHour"]
        assert float(cost["atMaximum"]["added"]) > float(cost["now"]["added"]) > 0
    assert sandbox.calls(started)
    assert sandbox.calls(started, write=True) == []
    assert await sandbox.all("ic") == []
    assert "finalizers" not in (await sandbox.get("account", "default"))["metadata"]


async def test_plan_names_what_would_block_a_cluster(sandbox):
    sandbox.faults.add("quota", type="g6.2xlarge")
    small, _, cluster = yaml.safe_load_all((EXAMPLES / "eks.yaml").read_text())
    large = support.inference_class(support.machine("EKS", instanceType="p99.48xlarge"))
    eks = yaml.safe_dump_all([small, large | {"metadata": {"name": "eks-h100"}}, cluster])
    # The account and its Secret are only in the file.
    gke = (EXAMPLES / "gke.yaml").read_text().replace("region:", "credentials: {name: new}\n      region:")
    account = {
        "apiVersion": "modelplane.ai/v1alpha1",
        "kind": "CloudAccount",
        "metadata": {"name": "new"},
        "spec": {"gcp": {"projectID": "project", "secretRef": {"name": "new"}}},
    }
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "new", "namespace": "modelplane-system"},
        "stringData": {"credentials": "not a key"},
    }
    code, plan = await report(
        sandbox, "plan", "-", stdin="\n---\n".join([eks, gke, yaml.safe_dump_all([account, secret])])
    )
    (quota, machine), (credentials,) = (cluster["problems"] for cluster in plan["clusters"])
    assert code == 1
    assert quota.startswith("pool gpu-l4: QuotaExceeded")
    assert machine.startswith("pool gpu-h100: ")
    assert "p99.48xlarge" in machine
    assert credentials.startswith("CredentialsInvalid")


async def test_a_cluster_from_status_to_orphans(sandbox, installed, tmp_path):
    await sandbox.operator.terminate()
    await sandbox.start_operator(program=installed / "inference-operator")
    sandbox.faults.add("stockout", type="p5.48xlarge")
    manifest = (EXAMPLES / "eks.yaml").read_text().replace("nodeCount: 0", "nodeCount: 1")
    await sandbox.apply(manifest)
    await sandbox.wait_for("ic", "prod-east")
    await sandbox.wait_for_pool("prod-east", "gpu-h100", reason="InsufficientCapacity")

    code, overview = await report(sandbox, "status")
    pools = {pool["name"]: pool for pool in overview["clusters"][0]["pools"]}
    assert (code, pools["gpu-l4"]["usableNodes"]) == (1, 1)
    assert "reserve capacity" in pools["gpu-h100"]["advice"]

    environment = await sandbox.users_environment()
    environment["PATH"] = f"{installed}:{environment['PATH']}"
    kubeconfig = tmp_path / "kubeconfig"
    kubeconfig.write_text(
        await run("kubectl", "inference", "kubeconfig", "prod-east", environment=environment)
    )
    assert "gpu-l4" in await sandbox.kubectl("--kubeconfig", kubeconfig, "get", "nodes", "--show-labels")
    assert "no InferenceCluster absent" in (await failure(sandbox.cli("kubeconfig", "absent"))).stderr

    await assert_edits_are_planned(sandbox, manifest)
    await assert_effects_on_people_are_planned(sandbox, manifest)

    assert "No orphans" in await sandbox.cli("orphans", "--source=EKS", "--region=us-east-1")
    await sandbox.patch("ic", "prod-east", {"spec": {"deletionPolicy": "Orphan"}})
    await sandbox.delete("ic", "prod-east")
    code, search = await report(sandbox, "orphans", "--region=us-east-1")
    assert (code, search["errors"]) == (1, [])
    assert {orphan["cluster"] for orphan in search["orphans"]} == {"prod-east"}
    (vpc,) = (each["id"] for each in await sandbox.inventory("aws") if each["id"].startswith("vpc-"))
    assert vpc in {orphan["id"] for orphan in search["orphans"]}

    *_, namesake = yaml.safe_load_all(manifest)
    namesake["spec"]["cluster"]["eks"]["region"], namesake["spec"]["nodePools"] = "us-west-2", []
    sandbox.faults.add("deny", operation="CreateCluster")
    await sandbox.apply(namesake)
    await sandbox.wait_for("ic", "prod-east", lambda found: found["status"]["claim"])
    _, search = await report(sandbox, "orphans", "--region=us-east-1", "--region=us-west-2")
    assert {orphan["region"] for orphan in search["orphans"]} == {"us-east-1"}


async def assert_edits_are_planned(sandbox, manifest):
    await sandbox.wait_for("ic", "prod-east", "Synced")
    small, _, cluster = yaml.safe_load_all(manifest)
    _, plan = await report(sandbox, "plan", "-", stdin=manifest)
    assert {change["action"] for change in plan["objects"]} == {"none"}
    assert [change for change in changes(plan) if change[2] != "gpu-h100"] == []
    assert (plan["clusters"][0]["stack"], plan["volumes"], plan["models"]) == ([], [], [])

    small["spec"]["provisioning"]["eks"]["instanceType"] = "g6.4xlarge"
    _, plan = await report(sandbox, "plan", "-", stdin=json.dumps(small))
    assert ("replace", "nodes of pool", "gpu-l4") in changes(plan)

    del cluster["spec"]["nodePools"][1]
    cluster["spec"]["nodePools"][0]["maxNodeCount"] = 6
    _, plan = await report(sandbox, "plan", "-", stdin=json.dumps(cluster))
    assert changes(plan) == {("update", "node group", "gpu-l4"), ("delete", "pool", "gpu-h100")}

    cluster["spec"]["cluster"]["eks"]["region"] = "us-west-2"
    code, plan = await report(sandbox, "plan", "-", stdin=json.dumps(cluster))
    assert code == 1
    assert "region cannot be changed" in plan["errors"][0]


async def assert_effects_on_people_are_planned(sandbox, manifest):
    async def effects(changed):
        code, plan = await report(sandbox, "plan", "-", stdin=json.dumps(changed))
        return code, [(each["name"], each["effect"]) for each in plan["models"]]

    small, _, cluster = yaml.safe_load_all(manifest)
    *_, model = yaml.safe_load_all((EXAMPLES / "models" / "qwen.yaml").read_text())
    await sandbox.apply(EXAMPLES / "models" / "qwen.yaml")
    await sandbox.wait_for("md", "qwen", namespace="ml-team")

    small["spec"]["provisioning"]["eks"]["diskSizeGb"] = 500
    assert await effects(small) == (0, [("ml-team/qwen", "Restarts")])

    cluster["spec"]["gateway"] = {"exposure": "Public"}
    cluster["spec"]["taints"] = [{"key": "closing", "effect": "NoExecute"}]
    cache = support.cache(sizeGiB=20)
    text = (await failure(sandbox.cli("plan", "-", stdin=yaml.safe_dump_all([cluster, cache])))).stdout
    assert "! gateway: Replaced by a new Public load balancer" in text
    assert "cost an hour now, at list prices: $" in text
    assert "+ volume of default/subject on prod-east (20 GiB)" in text
    assert "ml-team/qwen holds the change up" in text

    model["spec"]["template"]["metadata"] = {"labels": {"team": "chat"}}
    assert await effects(model) == (0, [])
    await sandbox.delete("md", "qwen", "ml-team")
