"""deploy/k8s as kubectl renders it, and the Dockerfile's defaults."""

import json
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from ruamel.yaml import YAML

ROOT = Path(__file__).parents[2]
OVERLAYS = sorted(folder.name for folder in (ROOT / "deploy/k8s/overlays").iterdir())
SERVICES = ("gateway", "trigger", "executor", "connectors")


def find_kubectl():
    return shutil.which("kubectl")


@cache
def render(overlay):
    command = [find_kubectl(), "kustomize", ROOT / "deploy/k8s/overlays" / overlay]
    text = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return Manifests(list(YAML(typ="safe").load_all(text)))


class Manifests:
    def __init__(self, objects):
        self.objects = objects

    def all(self, kind):
        return [each for each in self.objects if each["kind"] == kind]

    def get(self, kind, name):
        (found,) = [each for each in self.all(kind) if each["metadata"]["name"] == name]
        return found

    def template(self, service):
        return self.get("Deployment", f"relay-{service}")["spec"]["template"]

    def variables(self, service, secrets):
        """A container's environment: the image's, then its ConfigMaps', then its own."""
        variables = image_variables()
        for source in container_of(self.template(service))["envFrom"]:
            variables |= self.get("ConfigMap", source["configMapRef"]["name"])["data"]
        for each in container_of(self.template(service))["env"]:
            if "value" in each:
                variables[each["name"]] = each["value"]
            else:
                reference = each["valueFrom"]["secretKeyRef"]
                variables[each["name"]] = secrets[reference["name"]][reference["key"]]
        return variables

    def target_port(self, service_name, port, template):
        """The container port behind a Service's port, which is given by its name or number."""
        ports = self.get("Service", service_name)["spec"]["ports"]
        (found,) = [each for each in ports if port in (each["name"], each["port"])]
        return port_number(template, found["targetPort"])


def container_of(template):
    (container,) = template["spec"]["containers"]
    return container


def port_number(template, name):
    (number,) = [each["containerPort"] for each in container_of(template)["ports"] if each["name"] == name]
    return number


def selects(selector, template):
    labels = template["metadata"]["labels"]
    expressions = selector.get("matchExpressions", [])
    assert all(each["operator"] == "In" for each in expressions)
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        labels.get(each["key"]) in each["values"] for each in expressions
    )


def image_instructions(name):
    """The arguments of each such instruction in the Dockerfile's last stage."""
    last_stage = (ROOT / "Dockerfile").read_text().rpartition("\nFROM ")[2]
    return re.findall(rf"^{name} (.*)$", last_stage, re.MULTILINE)


def image_variables():
    return dict(each.split("=", 1) for each in image_instructions("ENV") if each.startswith("RELAY_"))


def image_command():
    """What the image's init process runs."""
    entrypoint = json.loads(image_instructions("ENTRYPOINT")[0])
    return entrypoint[entrypoint.index("--") + 1 :]
