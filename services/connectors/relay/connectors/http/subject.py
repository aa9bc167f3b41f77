import httpx

from relay.connectors.credentials.store import Credential
from relay.connectors.failures import describe_status, failure_of_status
from relay.connectors.http.authorization import Authorizer
from relay.connectors.subject import Core, Subject
from relay.shared.credential_kinds import HttpValues


class Http(Subject):
    kinds = ("http",)

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self.authorizer = Authorizer(core.network)

    async def verify(self, credential: Credential[HttpValues]) -> str:
        values = credential.values
        self.authorizer.withdraw(credential.id)
        proof = await self.authorizer.proof(credential)
        if values.auth == "oauth2" and not values.verify_path:
            return "An access token was issued."
        url = httpx.URL(values.origin)
        if values.verify_path:
            url = httpx.URL(f"{url.scheme}://{url.netloc.decode()}/{values.verify_path.lstrip('/')}")
        request = httpx.Request("GET", url, headers=httpx.Headers(proof.headers, encoding="utf-8"))
        async with self.core.network.open(request, timeout=20, authority=values.ca_certificate) as answer:
            said = f"GET {url.path} was answered with {describe_status(answer.status)}."
        if answer.ok:
            return said
        # Many services have no page at their root.
        if not values.verify_path and (answer.status in (404, 405) or answer.status < 400):
            return f"{said} That shows only that the server is there; set verify_path to try the secret."
        raise failure_of_status(answer.status, answer.headers, said)
