"""What the manifests promise. That their commands, ports and probes work is shown by running them."""

import tomllib
from collections import defaultdict

import pytest
from kubernetes_validate import validate

from relay.shared.config import Config
from tests.cluster.manifests import (
    OVERLAYS,
    ROOT,
    SERVICES,
    container_of,
    image_instructions,
    port_number,
    render,
    selects,
)

OLDEST_KUBERNETES, NEWEST_KUBERNETES = "1.30", "1.37"
CALLS = {(caller, called) for index, caller in enumerate(SERVICES) for called in SERVICES[index + 1 :]}
ANY_SECRET = {"relay": defaultdict(str)}
pytestmark = pytest.mark.usefixtures("kubectl")


@pytest.fixture(params=OVERLAYS)
def manifests(request):
    return render(request.param)


def workloads(manifests):
    return [each["spec"]["template"] for each in manifests.all("Deployment") + manifests.all("StatefulSet")]


@pytest.mark.parametrize("version", [OLDEST_KUBERNETES, NEWEST_KUBERNETES])
def test_every_overlay_fits_the_kubernetes_schemas(manifests, version):
    for each in manifests.objects:
        assert validate(each, version, strict=True) == version


def test_each_service_is_one_deployment_of_one_image_of_this_version(manifests):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    (image,) = {container_of(manifests.template(service))["image"] for service in SERVICES}
    assert image.endswith(f"relay:{version}")
    assert len(manifests.all("Deployment")) == len(SERVICES)


def test_every_pod_is_non_root_and_read_only_and_asks_for_resources(manifests):
    for template in workloads(manifests):
        container = container_of(template)
        assert template["spec"]["securityContext"]["runAsNonRoot"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["resources"]["requests"].keys() == {"cpu", "memory"}


def test_pods_run_as_the_user_that_the_image_has(manifests):
    for service in SERVICES:
        context = manifests.template(service)["spec"]["securityContext"]
        assert image_instructions("USER") == [f"{context['runAsUser']}:{context['runAsGroup']}"]


def test_every_variable_is_one_that_relay_reads(manifests):
    known = {f"RELAY_{name.upper()}" for name in Config.model_fields}
    for service in SERVICES:
        assert manifests.variables(service, ANY_SECRET).keys() <= known


def test_a_pod_is_not_killed_before_it_has_had_time_to_drain(manifests):
    for service in SERVICES:
        grace = float(manifests.variables(service, ANY_SECRET)["RELAY_GRACE_SECONDS"])
        assert manifests.template(service)["spec"]["terminationGracePeriodSeconds"] >= grace + 20


def test_each_service_has_a_disruption_budget_of_its_own(manifests):
    budgets = [each["spec"]["selector"] for each in manifests.all("PodDisruptionBudget")]
    covered = [[name for name in SERVICES if selects(each, manifests.template(name))] for each in budgets]
    assert sorted(covered) == sorted([name] for name in SERVICES)


def test_each_address_names_a_headless_service_in_front_of_the_right_pods(manifests):
    for caller, called in CALLS:
        address = manifests.variables(caller, ANY_SECRET)[f"RELAY_{called.upper()}_ADDRESS"]
        name, port = address.removeprefix("dns:///").split(":")
        spec = manifests.get("Service", name)["spec"]
        behind = [each for each in workloads(manifests) if selects({"matchLabels": spec["selector"]}, each)]
        assert (spec["clusterIP"], behind) == ("None", [manifests.template(called)])
        assert int(port) == port_number(behind[0], "grpc")


def test_the_network_policies_let_calls_go_one_way_only(manifests):
    def allowed(caller, called):
        policies = [each["spec"] for each in manifests.all("NetworkPolicy")]
        (policy,) = [each for each in policies if selects(each["podSelector"], called)]
        rules = [rule for rule in policy["ingress"] if {"port": "grpc"} in rule["ports"]]
        return any(selects(peer["podSelector"], caller) for rule in rules for peer in rule["from"])

    pods = {service: manifests.template(service) for service in SERVICES}
    pods["stranger"] = {"metadata": {"labels": {"app.kubernetes.io/component": "gateway"}}}
    pairs = [(caller, called) for caller in pods for called in SERVICES[1:]]
    assert {pair for pair in pairs if allowed(*map(pods.get, pair))} == CALLS


def test_the_hooks_ingress_leads_only_to_the_listener_for_webhooks_and_clicks(manifests):
    (rule,) = manifests.get("Ingress", "relay-hooks")["spec"]["rules"]
    listener = manifests.variables("gateway", ANY_SECRET)["RELAY_HOOKS"]
    assert [each["path"] for each in rule["http"]["paths"]] == ["/hooks", "/iconik"]
    for each in rule["http"]["paths"]:
        backend = each["backend"]["service"]
        port = manifests.target_port(backend["name"], backend["port"]["name"], manifests.template("gateway"))
        assert listener == f"0.0.0.0:{port}"


def test_all_but_the_gateway_mount_the_media_and_scratch_volumes(manifests):
    for service in SERVICES:
        mounts = {each["mountPath"] for each in container_of(manifests.template(service))["volumeMounts"]}
        assert mounts - {"/tmp"} == (set() if service == "gateway" else {"/media", "/scratch"})


def test_production_never_changes_the_group_of_the_media_volume():
    assert not any("fsGroup" in each["spec"]["securityContext"] for each in workloads(render("production")))
