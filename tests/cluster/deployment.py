"""The production overlay, run as local processes.

Commands, variables, ports, volumes, probes and grace periods all come from the rendered manifests. Only
places are translated: 0.0.0.0 to the pod's own loopback address, mount paths to folders, and DNS to ours.
"""

import asyncio
import itertools
import random
from contextlib import AsyncExitStack

import grpc

from relay.shared.config import Config
from tests.cluster.manifests import SERVICES, container_of, render, selects
from tests.cluster.names import NameServer
from tests.cluster.pods import Pod
from tests.harness import Client, eventually
from tests.harness.processes import ADMIN_TOKEN

GATEWAY = "relay-gateway"


class Deployment:
    """`async with Deployment(folder, url, executor=3) as cluster`. Replicas default to the manifests' number.

    `pace` shortens the lease, the waits between readiness probes and the pause before SIGTERM.
    """

    def __init__(self, folder, database_url, *, pace=1.0, variables=None, **replicas):
        self.manifests = render("production")
        self.folder = folder
        self.media = self._claim("relay-media")
        self.pods = []
        self._gone = []
        self._pace = pace
        self._replicas = {service: self._declared_replicas(service) for service in SERVICES} | replicas
        self._secrets = {
            "relay": {
                "database-url": database_url,
                "service-token": "service-token-for-tests-only",
                "secret-keys": "encryption-key-for-tests-only-0123456789",
                "admin-token": ADMIN_TOKEN,
            }
        }
        self.lease_seconds = Config.model_fields["lease_seconds"].default * pace
        self._variables = {"RELAY_LEASE_SECONDS": str(self.lease_seconds)} | (variables or {})
        # Unseeded, so that two runs on one machine do not meet.
        self._network = "127.{}.{}".format(*random.SystemRandom().choices(range(1, 255), k=2))
        self._numbers = itertools.count(1)
        self._turns = itertools.count()

    async def __aenter__(self):
        async with AsyncExitStack() as stack:
            self._names = await stack.enter_async_context(NameServer(self._look_up))
            stack.push_async_callback(self._delete_all)
            await asyncio.gather(*(self.scale(service, count) for service, count in self._replicas.items()))
            port = self.manifests.target_port(GATEWAY, "grpc", self.manifests.template("gateway"))
            self.client = Client(f"dns://{self._names.address}/{GATEWAY}:{port}", "", ADMIN_TOKEN)
            stack.push_async_callback(self.client.close)
            await eventually(self._connected)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    def of(self, service):
        return [pod for pod in self.pods if pod.service == service and not pod.terminating]

    def every_pod(self):
        """Those that have been deleted too."""
        return self._gone + self.pods

    def url(self, path):
        """Where the Ingress would send a request for this path, or None while no gateway is ready."""
        (rule,) = self.manifests.get("Ingress", "relay-hooks")["spec"]["rules"]
        (route,) = [each for each in rule["http"]["paths"] if path.startswith(each["path"] + "/")]
        backend = route["backend"]["service"]
        if not (pods := self._endpoints(backend["name"])):
            return None
        pod = pods[next(self._turns) % len(pods)]
        port = self.manifests.target_port(backend["name"], backend["port"]["name"], pod.template)
        return f"http://{pod.address}:{port}{path}"

    async def scale(self, service, count):
        pods = self.of(service)
        added = [self._create(service) for _ in range(count - len(pods))]
        await asyncio.gather(*(pod.until_ready() for pod in added), *map(self.delete, pods[count:]))

    async def roll(self, service):
        """As `kubectl rollout restart` does: a new pod becomes ready, then an old one goes."""
        strategy = self.manifests.get("Deployment", f"relay-{service}")["spec"]["strategy"]
        assert strategy["rollingUpdate"] == {"maxSurge": 1, "maxUnavailable": 0}
        async with asyncio.TaskGroup() as deletions:
            for old in self.of(service):
                await self._create(service).until_ready()
                deletions.create_task(self.delete(old))

    async def delete(self, pod, gracefully=True):
        code = await pod.delete(gracefully)
        if gracefully and code != 0:
            pod.failures.append(f"{pod.name} ended with code {code} after SIGTERM")
        self.pods.remove(pod)
        self._gone.append(pod)

    async def _delete_all(self):
        await asyncio.gather(*(pod.delete(gracefully=False) for pod in self.pods))

    def _create(self, service):
        number = next(self._numbers)
        name, address = f"{service}-{number}", f"{self._network}.{number}"
        template = self.manifests.template(service)
        mounts = self._mounts(name, template)

        def local(value):
            for path, folder in mounts.items():
                if f"{value}/".startswith(f"{path}/"):
                    return f"{folder}{value.removeprefix(path)}"
            if value.startswith("/"):
                # On the read-only root file system, where nothing can be made.
                return f"/dev/null{value}"
            return value.replace("0.0.0.0:", f"{address}:").replace(
                "dns:///", f"dns://{self._names.address}/"
            )

        declared = self.manifests.variables(service, self._secrets) | {"TMPDIR": "/tmp", "HOME": "/tmp"}
        variables = {key: local(value) for key, value in declared.items()}
        variables |= {"PGAPPNAME": name, "AWS_EC2_METADATA_DISABLED": "true"} | self._variables
        self.pods.append(
            Pod(name, service, template, address, variables, self.folder / f"{name}.log", self._pace)
        )
        return self.pods[-1]

    def _mounts(self, pod_name, template):
        volumes = {each["name"]: each for each in template["spec"]["volumes"]}
        mounts = {}
        for mount in container_of(template)["volumeMounts"]:
            claim = volumes[mount["name"]].get("persistentVolumeClaim")
            folder = self._claim(claim["claimName"]) if claim else self.folder / pod_name / mount["name"]
            folder.mkdir(parents=True, exist_ok=True)
            mounts[mount["mountPath"]] = folder
        return mounts

    def _claim(self, name):
        return self.folder / self.manifests.get("PersistentVolumeClaim", name)["metadata"]["name"]

    def _declared_replicas(self, service):
        name = f"relay-{service}"
        declared = self.manifests.get("Deployment", name)["spec"].get("replicas")
        return declared or self.manifests.get("HorizontalPodAutoscaler", name)["spec"]["minReplicas"]

    def _endpoints(self, service_name):
        spec = self.manifests.get("Service", service_name)["spec"]
        selected = [pod for pod in self.pods if selects({"matchLabels": spec["selector"]}, pod.template)]
        if spec.get("publishNotReadyAddresses"):
            return selected
        return [pod for pod in selected if pod.ready and not pod.terminating]

    def _look_up(self, name):
        known = any(each["metadata"]["name"] == name for each in self.manifests.all("Service"))
        return [pod.address for pod in self._endpoints(name)] if known else []

    async def _connected(self):
        try:
            for _ in self.pods:
                for name in ("ListWorkflows", "ListCredentials", "ListTriggerStates"):
                    await self.client.call(name)
        except grpc.aio.AioRpcError:
            return False
        return True
