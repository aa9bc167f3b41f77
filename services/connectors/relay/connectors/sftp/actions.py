"""asyncssh is slow to import, so the modules that need it are loaded at first use."""

from relay.connectors.remote_step import RemoteStep, runs
from relay.shared.credential_kinds import SftpValues
from relay.shared.steps.types import delivery as declared
from relay.shared.threads import load


@runs(declared.SFTP_UPLOAD)
async def upload(settings: declared.SftpUpload, step: RemoteStep) -> declared.SftpUploaded:
    await load("asyncssh")
    from relay.connectors.sftp.session import Session, checked_path
    from relay.connectors.sftp.upload import SftpSending

    with Session(step.core, await step.credential(settings.credential, SftpValues)) as session:
        path, outputs = await SftpSending(step, settings, session).run(checked_path("to", settings.to))
    return declared.SftpUploaded(remote_path=path, **outputs)


@runs(declared.SFTP_DOWNLOAD)
async def download(settings: declared.SftpDownload, step: RemoteStep) -> declared.Downloaded:
    await load("asyncssh")
    from relay.connectors.sftp.download import download_file
    from relay.connectors.sftp.session import Session

    with Session(step.core, await step.credential(settings.credential, SftpValues)) as session:
        return await download_file(step, session, settings)
