"""How one process is set up: the RELAY_* variables."""

from pathlib import Path
from typing import Literal

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from relay.shared.data_folder import default_data_folder

ServiceName = Literal["gateway", "trigger", "executor", "connectors"]


class Config(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="RELAY_", env_ignore_empty=True)

    data: Path = Field(default_factory=default_data_folder, description="The data folder.")
    scratch: Path | None = Field(None, description="Jobs' working folders. Default: scratch/ in the data.")
    database_url: str = Field("", description="A postgresql:// URL. Default: SQLite in the data folder.")
    secret_keys: str = Field("", description="Encryption keys, newest first, separated by commas.")
    service_token: str = Field("", description="What the services show each other.")
    admin_token: str = Field("", description="An API token with the admin role.")

    http: str = Field("127.0.0.1:8787", description="The gateway's HTTP listener.")
    grpc: str = Field("127.0.0.1:8788", description="This process's gRPC listener.")
    hooks: str = Field("", description="A second HTTP listener, for webhooks and Iconik clicks alone.")
    metrics: str = Field("", description="A listener for Prometheus metrics.")
    public_url: str = Field("", description="The editor's address as people reach it.")
    hooks_url: str = Field("", description="The address that webhook callers use, if it is another.")
    trusted_proxies: str = Field(
        "", description="Proxies whose X-Forwarded headers count: addresses, networks."
    )

    trigger_address: str = Field("", description="Where the trigger service is, as a gRPC target.")
    executor_address: str = Field("", description="Where the executors are.")
    connectors_address: str = Field("", description="Where connectors is.")

    tls_certificate: Path | None = Field(None, description="Turns TLS on, for HTTP and gRPC.")
    tls_key: Path | None = Field(None, description="The certificate's private key.")
    tls_authority: Path | None = Field(None, description="Who signed the other services' certificates.")

    lease_seconds: float = Field(15, gt=0, description="A process silent for this long counts as dead.")
    grace_seconds: float = Field(20, ge=0, description="How long running steps get after SIGTERM.")
    encodes: int | None = Field(None, ge=1, description="Encodes at once. Default: from cores and memory.")
    log_level: Literal["debug", "info", "warning", "error"] = Field("info", description="The least shown.")
    log_format: Literal["json", "text"] | None = Field(None, description="Default: text on a terminal.")
    arm_triggers: bool = Field(True, description="False leaves every trigger unarmed.")
    run_earlier_jobs: bool = Field(True, description="False leaves jobs from before this start untouched.")

    @property
    def scratch_folder(self) -> Path:
        return (self.scratch or self.data / "scratch").absolute()

    @property
    def editor_url(self) -> str:
        return self.public_url.rstrip("/") or self._url(self.http)

    @property
    def webhook_url(self) -> str:
        """What comes before /hooks/ and /iconik/."""
        if self.hooks_url:
            return self.hooks_url.rstrip("/")
        return self._url(self.hooks) if self.hooks and not self.public_url else self.editor_url

    def _url(self, address: str) -> str:
        return f"{'https' if self.tls_certificate else 'http'}://{address}"
