import re
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from relay.executor.files.delete import Deleter, proof_paths
from relay.executor.files.listing import list_folder
from relay.executor.files.transfer import Transferrer
from relay.executor.local_step import LocalStep, runs
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.checksums import require_unchanged, source_checksum, tree_checksum
from relay.shared.files.paths import absolute
from relay.shared.files.sources import scan
from relay.shared.files.work import Work, in_thread
from relay.shared.steps.types import files


@runs(files.FILE_COPY)
async def copy(settings: files.Transfer, step: LocalStep) -> files.Transferred:
    return await _transfer(settings, step, moving=False)


@runs(files.FILE_MOVE)
async def move(settings: files.Transfer, step: LocalStep) -> files.Transferred:
    return await _transfer(settings, step, moving=True)


async def _transfer(settings: files.Transfer, step: LocalStep, moving: bool) -> files.Transferred:
    source = absolute(step.source(settings.source))
    trigger: Any = step.scope().get("trigger") if settings.with_sidecars else None
    named = trigger.get("sidecars") if isinstance(trigger, Mapping) else None
    sidecars = list(named.values()) if isinstance(named, Mapping) else []
    done = await in_thread(
        step, lambda work: Transferrer(work, step, settings, moving=moving).run(source, sidecars)
    )
    step.carry(done.path, done.size)
    return done


@runs(files.FILE_DELETE)
async def delete(settings: files.Delete, step: LocalStep) -> files.Deleted:
    written = step.source(settings.source)
    if settings.without_proof and written.endswith(("/", "/.")):
        raise StepFailed(
            ErrorKind.INVALID_REQUEST,
            f"{written} was not deleted, since it ends as if a name were missing. "
            "To delete that whole folder without proof, leave out the final /.",
        )
    if isinstance(settings.proof, dict):
        await step.guard(proof_paths(settings.proof), [])
    return await in_thread(step, lambda work: Deleter(work, step, settings).run(absolute(written)))


@runs(files.FILE_LIST)
async def list_files(settings: files.ListFiles, step: LocalStep) -> files.Listing:
    source = absolute(step.source(settings.source))
    return await in_thread(step, lambda work: list_folder(work, source, settings), [source])


@runs(files.FILE_CHECKSUM)
async def checksum(settings: files.TakeChecksum, step: LocalStep) -> files.Checksummed:
    source, algorithm = absolute(step.source(settings.source)), settings.checksum

    def read(work: Work) -> files.Checksummed:
        tree = scan(work, source, settings.allow_empty)
        work.expect(tree.size)
        for file in tree.files:
            source_checksum(work, file, algorithm)
            require_unchanged(work, file, algorithm)
        found = tree_checksum(tree, algorithm)
        return files.Checksummed(path=source, size=tree.size, checksum=found, algorithm=algorithm)

    done = await in_thread(step, read, [source])
    if settings.expected is not None and done.checksum not in re.findall(
        "[0-9a-f]+", settings.expected.lower()
    ):
        message = f"The {algorithm} of {source} is {done.checksum}, not {settings.expected.strip()[:80]!r}."
        raise StepFailed(ErrorKind.VERIFICATION_FAILED, message)
    return done


@runs(files.MHL_CREATE)
async def create_hash_list(settings: files.CreateHashList, step: LocalStep) -> files.FolderState:
    folder = absolute(step.source(settings.source))

    def create(work: Work) -> files.FolderState:
        from relay.executor.files.hash_lists import seal

        if not scan(work, folder, settings.allow_empty).is_folder:
            raise StepFailed(
                ErrorKind.INVALID_REQUEST, f"{folder} is a file. A hash list belongs to a folder."
            )
        return _state(asdict(seal(work, folder, settings.checksum, {})), verified=True)

    return await in_thread(step, create, [folder])


@runs(files.MHL_VERIFY)
async def verify_hash_list(settings: files.VerifyHashList, step: LocalStep) -> files.FolderState:
    folder = absolute(step.source(settings.source))

    def verify(work: Work) -> files.FolderState:
        from relay.executor.files.hash_lists import examine

        findings = examine(work, folder)
        work.require_storages()
        failure = findings.failure("missing", "changed", *(() if settings.allow_new else ("new",)))
        if failure and settings.fail:
            raise failure
        return _state(asdict(findings), verified=failure is None)

    return await in_thread(step, verify, [folder])


def _state(findings: dict[str, Any], verified: bool) -> files.FolderState:
    return files.FolderState(path=findings.pop("folder"), verified=verified, **findings)
