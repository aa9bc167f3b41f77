"""boto3 clients, made from a credential."""

import re
import tempfile
import weakref
from typing import Any, Literal

from relay.shared.credential_kinds import AwsValues, SqsValues


def aws_client(credential: AwsValues, service: Literal["s3", "sqs"], **config: Any) -> Any:
    """A client that never resends by itself. This blocks, and the first call imports boto3."""
    import boto3
    from botocore.config import Config

    session = boto3.Session(
        credential.access_key_id or None,
        credential.secret_access_key or None,
        credential.session_token or None,
        credential.region or _region_of_queue(credential),
    )
    authority = None
    if credential.ca_certificate:
        # botocore takes an authority only as a file, which it reads at each new connection.
        authority = tempfile.NamedTemporaryFile("w", suffix=".pem")  # noqa: SIM115
        print(credential.ca_certificate, file=authority, flush=True)
    client = session.client(
        service,
        region_name=session.region_name or "us-east-1",
        endpoint_url=credential.endpoint or None,
        verify=authority.name if authority else None,
        config=Config(**{"connect_timeout": 5, "retries": {"total_max_attempts": 1}, **config}),
    )
    if authority:
        weakref.finalize(client, authority.close)
    return client


def _region_of_queue(credential: AwsValues) -> str | None:
    url = credential.queue_url if isinstance(credential, SqsValues) else ""
    return named[1] if (named := re.match(r"https://sqs\.([a-z0-9-]+)\.amazonaws\.com", url)) else None
