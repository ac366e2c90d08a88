"""Helm's part: failures, repairs, CRDs, and leaving other people's things alone."""

import asyncio
import contextlib
import shutil

import pytest

from inference_operator.kube.apply import label, manifest
from inference_operator.kube.client import KubeError
from inference_operator.kube.kinds import (
    CRD,
    DAEMON_SET,
    DEPLOYMENT,
    JOB,
    PERSISTENT_VOLUME_CLAIM,
    POD,
    SECRET,
    SERVICE,
    STATEFUL_SET,
    STORAGE_CLASS,
)
from inference_operator.kube.needs import ClusterNeeds, InjectedCredentials
from inference_operator.stack.helm.program import Helm
from inference_operator.stack.plan import merged
from inference_operator.stack.workloads import PROMETHEUS
from tests.integration.stack.driver import (
    OWNER_ID,
    Driver,
    cpu_node,
    gpu_node,
    helm_runs,
    message,
    only,
    phases,
    settings,
)
from tests.sandbox import binaries
from tests.sandbox.selectors import dig
from tests.sandbox.upstream.programs import STAND_IN_CHARTS
from tests.sandbox.waiting import eventually

LWS = ("mp-lws-controller-manager", "lws-system")
LWS_CRD = "leaderworkersets.leaderworkerset.x-k8s.io"
NFD = "node-feature-discovery"


@pytest.fixture(scope="module", autouse=True)
async def nodes(workload):
    await workload.add_node(cpu_node("system-0"))
    await workload.add_node(gpu_node("gpu-0", "gpu"))


def having(**components):
    return {"stack": {"components": {name.replace("_", "-"): wish for name, wish in components.items()}}}


async def revisions(workload, release):
    secrets = await workload.client.list(SECRET, labels=f"owner=helm,name={release}", metadata_only=True)
    return [label(each, "status") for each in sorted(secrets, key=lambda each: int(label(each, "version")))]


def storage_class(**parameters):
    return manifest(STORAGE_CLASS, "shared", provisioner="files.example", parameters=parameters)


def pod_template(**fields):
    spec = {"containers": [{"name": "main", "image": "example/app"}], **fields}
    return {
        "selector": {"matchLabels": {"app": "app"}},
        "template": {"metadata": {"labels": {"app": "app"}}, "spec": spec},
    }


async def test_only_charts_that_need_no_node_are_installed_before_there_is_one(driver):
    # A user's values could switch a Job on.
    edited = having(kube_prometheus_stack={"values": {"grafana": {"enabled": True}}})
    waiting = ("gateway-helm", "lws", "kube-prometheus-stack")
    driver.want(merged(only(*waiting, "dra-driver-nvidia-gpu"), edited), has_ready_node=False)

    await driver.reconcile()
    state = await driver.until(lambda state: "Installing" not in phases(state).values())

    assert {phases(state)[name] for name in waiting} == {"Pending"}
    releases = await driver.client.list(SECRET, labels="owner=helm", metadata_only=True)
    assert {label(each, "name") for each in releases} == {"mp-dra-driver-nvidia-gpu"}
    assert await driver.client.get(CRD, "gateways.gateway.networking.k8s.io")


async def test_nothing_is_installed_while_suspended(driver):
    driver.want(having(lws={"values": {"replicaCount": 7}}), read_only=True)

    state = await driver.reconcile()

    assert phases(state)["lws"] == "Pending"
    assert not state.changing
    assert driver.client.writes == []


async def test_a_failing_component_holds_up_only_those_that_need_it(driver):
    driver.want(having(kube_prometheus_stack={"values": {"prometheusOperator": {"tolerations": "all"}}}))

    def all_else_is_up(state):
        others = [phase for name, phase in phases(state).items() if name != "dcgm-exporter"]
        return state.backend.holds and sorted(others) == ["Failed", *["Ready"] * 4]

    state = await driver.until(all_else_is_up)
    assert "tolerations" in message(state, "kube-prometheus-stack")
    assert message(state, "dcgm-exporter") == "Waiting for kube-prometheus-stack."
    assert not state.stalled

    driver.want()
    assert set(phases(await driver.settle()).values()) == {"Ready"}


async def test_a_settled_stack_writes_nothing_and_starts_no_helm_even_after_a_restart(driver):
    driver.want(needs=ClusterNeeds(storage_class=storage_class(tier="a"), critical_pod_quota=True))
    settled = await driver.settle()
    runs = helm_runs()
    driver.client.requests.clear()

    states = [await driver.reconcile()]
    assert len(driver.client.requests) <= 8
    states.append(await driver.reconcile(audit=True))
    await driver.restart()
    states.append(await driver.reconcile())

    for state in states:
        assert (phases(state), state.backend, state.gateway_url) == (
            phases(settled),
            settled.backend,
            settled.gateway_url,
        )
    assert driver.client.writes == []
    assert helm_runs() == runs


async def test_deleted_and_scaled_down_workloads_are_put_back(driver, workload):
    await driver.settle()
    await workload.client.patch(DEPLOYMENT, LWS[0], {"spec": {"replicas": 0}}, LWS[1])
    assert await workload.client.delete(DAEMON_SET, f"mp-{NFD}-worker", NFD)
    (prometheus,) = [each["metadata"] for each in await workload.client.list(PROMETHEUS)]
    assert await workload.client.delete(PROMETHEUS, prometheus["name"], prometheus["namespace"])

    await driver.settle()

    assert (await workload.client.get(DEPLOYMENT, *LWS))["spec"]["replicas"] == 1
    assert await workload.client.get(DAEMON_SET, f"mp-{NFD}-worker", NFD)
    assert await workload.client.list(PROMETHEUS)
    assert sorted(driver.repaired) == [
        f"DaemonSet {NFD}/mp-{NFD}-worker",
        f"Prometheus {prometheus['namespace']}/{prometheus['name']}",
        "the replicas of Deployment lws-system/mp-lws-controller-manager",
    ]


async def test_a_sick_daemon_is_named_but_only_a_sick_controller_stops_the_backend(driver, workload):
    await driver.settle()
    workload.faults.add("crash-loop", image="dra-driver-nvidia-gpu")
    state = await driver.until(lambda state: "ready on 0 of 1" in message(state, "dra-driver-nvidia-gpu"))
    assert state.backend.holds

    workload.faults.add("crash-loop", image="lws")
    state = await driver.until(lambda state: not state.backend.holds)
    assert state.backend.message.startswith("lws: ")
    assert "CrashLoopBackOff" in state.backend.message


async def test_a_release_left_pending_by_sigkill_is_repaired(driver, workload):
    await driver.settle()
    await driver.restart()
    chart = (await driver.helm.chart("gateway-helm", "oci://docker.io/envoyproxy", "v1.9.0")).path
    process = await asyncio.create_subprocess_exec(
        *(binaries.path("helm"), "upgrade", "mp-gateway-helm", chart, "--namespace=envoy-gateway-system"),
        *("--set=certgen.job.nodeSelector.pool=none", "--reuse-values"),
        env=workload.plane.environment,
    )

    async def is_pending():
        return (await revisions(workload, "mp-gateway-helm"))[-1] == "pending-upgrade"

    await eventually(is_pending)
    process.kill()
    await process.wait()

    await driver.settle()
    assert (await revisions(workload, "mp-gateway-helm"))[-2:] == ["failed", "deployed"]


async def test_a_ruined_helm_record_is_named_and_deleting_it_is_the_cure(driver, workload):
    await driver.settle()
    records = await workload.client.list(SECRET, "lws-system", labels="owner=helm,status=deployed")
    name = records[0]["metadata"]["name"]
    await workload.client.patch(SECRET, name, {"stringData": {"release": "AAAA"}}, "lws-system")
    await driver.restart()

    state = await driver.reconcile()
    assert f"Secret lws-system/{name} is not a sound Helm record" in message(state, "lws")
    assert phases(state)["gateway-helm"] == "Ready"

    await workload.client.delete(SECRET, name, "lws-system")
    await driver.settle()


@pytest.mark.parametrize("suspended", [False, True])
async def test_a_run_that_waits_for_a_vanished_pool_gives_way(driver, workload, suspended):
    await driver.settle()
    stuck = {"values": {"certgen": {"job": {"nodeSelector": {"modelplane.ai/pool": "gone"}}}}}
    driver.want(having(gateway_helm=stuck))
    state = await driver.reconcile()
    assert (phases(state)["gateway-helm"], state.backend.holds) == ("Upgrading", True)

    async def hook_is_stuck():
        job = await workload.client.get(JOB, "mp-gateway-helm-certgen", "envoy-gateway-system")
        return dig(job, "spec.template.spec.nodeSelector") == {"modelplane.ai/pool": "gone"}

    await eventually(hook_is_stuck)
    if suspended:
        driver.want(having(gateway_helm=stuck), read_only=True)
        assert phases(await driver.reconcile())["gateway-helm"] == "Pending"
    driver.want()
    async with asyncio.timeout(150):  # less than Helm would wait for the hook
        await driver.settle()


async def test_a_component_turned_off_is_uninstalled_and_its_dependants_adapt(driver, workload):
    await driver.settle()
    driver.want(having(kube_prometheus_stack={"mode": "Disabled"}))

    state = await driver.settle()

    assert phases(state)["kube-prometheus-stack"] == "Disabled"
    assert state.backend.holds
    assert await revisions(workload, "mp-kube-prometheus-stack") == []
    assert await workload.kubectl("get", "servicemonitors", "--all-namespaces", "--output=name") == ""


async def test_the_device_plugin_is_installed_only_once_the_dra_driver_is_gone(driver, workload):
    await driver.settle()
    driver.want({"stack": {"gpuAllocation": "DevicePlugin"}})

    async def has_swapped():
        state = await driver.reconcile()
        plugin = await revisions(workload, "mp-nvidia-device-plugin")
        if plugin and await revisions(workload, "mp-dra-driver-nvidia-gpu"):
            pytest.fail("both are installed")
        return phases(state)["nvidia-device-plugin"] == "Ready" and state

    assert "dra-driver-nvidia-gpu" not in phases(await eventually(has_swapped, timeout=200))


async def test_our_crds_follow_the_chart_up_but_never_down(driver, workload, tmp_path):
    await driver.settle()
    newer = shutil.copytree(STAND_IN_CHARTS / "lws", tmp_path / "source" / "lws")
    crd = newer / "crds" / "leaderworkersets.yaml"
    crd.write_text(crd.read_text().replace("names: {", "names: {shortNames: [newer], "))
    await workload.helm("package", newer, "--version=0.11.0", f"--destination={tmp_path}")
    mirror = settings(chart_source=str(tmp_path))
    with contextlib.closing(Helm(mirror)) as helm:
        async with contextlib.aclosing(Driver(workload, helm, mirror)) as upgraded:
            upgraded.want(having(lws={"version": "0.12.0"}))
            state = await upgraded.until(lambda state: phases(state)["lws"] == "Failed")
            assert "neither lws-0.12.0.tgz nor a folder lws" in message(state, "lws")
            assert state.backend.holds, "the version that runs still works"
            upgraded.want(having(lws={"version": "0.11.0"}))
            await upgraded.settle()
    assert dig(await workload.client.get(CRD, LWS_CRD), "spec.names.shortNames") == ["newer"]

    await driver.settle()
    assert dig(await workload.client.get(CRD, LWS_CRD), "spec.names.shortNames") == ["newer"]


async def test_users_values_reach_the_chart_as_text(driver, workload):
    text = '🚀 "$(id)" {{ .Release.Name }}: no\n# 010'
    driver.want(having(dcgm_exporter={"values": {"extraEnv": [{"name": "NOTE", "value": text}]}}))

    await driver.settle()

    daemons = await workload.client.get(DAEMON_SET, "mp-dcgm-exporter", "modelplane-monitoring")
    assert {"name": "NOTE", "value": text} in dig(daemons, "spec.template.spec.containers")[0]["env"]


async def test_the_storage_class_follows_the_cloud_and_waits_for_its_driver(driver, workload):
    needs = ClusterNeeds(storage_class=storage_class(tier="b"), cache_deployments=(("kube-system", "files"),))
    driver.want(needs=needs)

    state = await driver.reconcile()
    assert (state.storage_class, state.cache.holds) == ("shared", False)
    assert "kube-system/files" in state.cache.message
    assert (await workload.client.get(STORAGE_CLASS, "shared"))["parameters"] == {"tier": "b"}

    await workload.apply(manifest(DEPLOYMENT, "files", "kube-system", spec=pod_template()))
    await driver.until(lambda state: state.cache.holds)


async def test_a_pod_admitted_without_its_cloud_credentials_is_recreated(driver, workload):
    await workload.kubectl("create", "serviceaccount", "cloudy")
    await workload.apply(
        manifest(DEPLOYMENT, "cloudy", "default", spec=pod_template(serviceAccountName="cloudy"))
    )
    (first,) = await eventually(lambda: workload.client.list(POD, "default"))
    driver.want(needs=ClusterNeeds(injected_credentials=(InjectedCredentials("default", "cloudy", "TOKEN"),)))

    state = await driver.reconcile()

    assert f"Pod default/{first['metadata']['name']}, which had no cloud credentials" in state.repaired
    assert first["metadata"]["uid"] not in [pod["metadata"]["uid"] for pod in await driver.pods()]
    await workload.client.delete(DEPLOYMENT, "cloudy", "default")


async def test_another_inference_cluster_cannot_take_the_releases_over(driver):
    await driver.settle()
    await driver.restart()
    driver.want(only("lws"), owner_id=OWNER_ID[::-1])
    driver.client.requests.clear()

    state = await driver.until(lambda state: phases(state)["lws"] == "Blocked")
    await driver.finish(lambda: driver.stack.uninstall(driver.client, driver.request))

    assert (state.backend.reason, state.stalled) == ("AlreadyInstalled", True)
    assert driver.client.writes == []


async def test_load_balancers_and_volumes_are_released_for_good(driver, workload):
    driver.want(needs=ClusterNeeds(storage_class=storage_class(tier="b")))
    await driver.settle()
    size = {"requests": {"storage": "1Gi"}}
    claim = {"accessModes": ["ReadWriteMany"], "storageClassName": "shared", "resources": size}
    claims = [{"metadata": {"name": "data"}, "spec": claim}]
    await workload.apply(
        manifest(STATEFUL_SET, "db", "default", spec=pod_template() | {"volumeClaimTemplates": claims})
    )
    await workload.apply(
        manifest(SERVICE, "own", "default", spec={"type": "LoadBalancer", "ports": [{"port": 80}]})
    )
    await eventually(lambda: workload.cloud.volumes and len(workload.cloud.load_balancers) == 2)

    assert "Service default/own" in await driver.stack.release_cloud_resources(driver.client)
    await driver.finish(lambda: driver.stack.release_cloud_resources(driver.client))

    with pytest.raises(KubeError, match="quota"):
        await workload.apply(manifest(PERSISTENT_VOLUME_CLAIM, "data-db-0", "default", spec=claim))
    assert await workload.client.list(PERSISTENT_VOLUME_CLAIM) == []
    assert (workload.cloud.volumes, workload.cloud.load_balancers) == ({}, {})
