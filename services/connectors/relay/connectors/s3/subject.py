from relay.connectors.credentials.store import Credential
from relay.connectors.failures import Refused
from relay.connectors.subject import Subject
from relay.connectors.transfer.remote_copies import RemoteCopies
from relay.shared.credential_kinds import AwsValues


class S3(Subject):
    kinds = ("aws",)
    scheme = "s3"

    async def verify(self, credential: Credential[AwsValues]) -> str:
        from relay.connectors.s3.bucket import Bucket, code_of

        account = await Bucket.open(self.core, credential, "")
        try:
            await account.run("the list of buckets", account.client.list_buckets)
        except Refused as failure:
            # Wrong keys have codes of their own, so this one means that they were recognised.
            if code_of(failure) != "AccessDenied":
                raise
            return "The storage knows the keys. They may not list buckets, which Relay does not need."
        return "The storage accepts the keys."

    async def remote_copies(self, credential_id: str) -> RemoteCopies:
        from relay.connectors.s3.bucket import Bucket
        from relay.connectors.s3.copies import S3Copies

        return S3Copies(
            await Bucket.open(self.core, await self.core.credentials.get(credential_id, AwsValues), "")
        )
