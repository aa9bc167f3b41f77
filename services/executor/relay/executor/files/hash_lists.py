"""ASC MHL histories, through the ascmhl library's model.

Its own commands cannot be stopped, report nothing and write in place, so the walk and the writing are here.
"""

import os
import platform
import re
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from importlib.metadata import version
from typing import Any

from ascmhl import chain_xml_parser, hashlist_xml_parser
from ascmhl.commands import get_ignore_spec_including_nested_ignores
from ascmhl.generator import MHLGenerationCreationSession
from ascmhl.hasher import DirectoryHashContext, new_hasher_for_hash_type
from ascmhl.hashlist import MHLCreatorInfo, MHLProcess, MHLTool
from ascmhl.history import MHLHistory
from ascmhl.ignore import MHLIgnoreSpec
from ascmhl.traverse import post_order_lexicographic
from ascmhl.utils import datetime_now_filename_string, datetime_now_isostring

from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.access import reach
from relay.shared.files.checksums import chunks
from relay.shared.files.disk import apply_mode
from relay.shared.files.paths import refuse_links
from relay.shared.files.removal import overwrite
from relay.shared.files.sources import MHL_CHAIN, file_status, is_real_folder, open_source
from relay.shared.files.staging import Stage, hidden_name
from relay.shared.files.syscalls import locked, naming, sync_path
from relay.shared.files.work import Work
from relay.shared.mounts import MountTable

_NOT_XML = re.compile("[\0-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass
class Findings:
    folder: str
    hash_list: str = ""
    count: int = 0
    missing: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)

    def failure(self, *kinds: str) -> StepFailed | None:
        lists = {"missing": self.missing, "changed": self.changed, "new": self.new}
        faults = [
            f"{len(names)} {kind} ({', '.join(names[:3])}{', …' if names[3:] else ''})"
            for kind, names in lists.items()
            if names and kind in kinds
        ]
        message = f"{self.folder} does not agree with its ASC MHL history: {'; '.join(faults)}."
        return StepFailed(ErrorKind.VERIFICATION_FAILED, message, {"mhl": lists}) if faults else None


def examine(work: Work, folder: str) -> Findings:
    survey = _Survey(work, folder, {}, "")
    if not survey.history.hash_lists:
        raise StepFailed(ErrorKind.NOT_FOUND, f"{folder} has no ASC MHL history (an ascmhl folder).")
    survey.whole_folder()
    survey.findings.hash_list = survey.history.hash_lists[-1].file_path
    return survey.findings


def seal(
    work: Work, folder: str, algorithm: str, known: Mapping[str, str], only: list[str] | None = None
) -> Findings:
    """Adds a generation for the folder, or `only` those files. `known` checksums are not worked out again."""
    refuse_links(work.step.context, os.path.join(folder, MHL_CHAIN))
    mark = (
        f"Relay job {work.step.job_id}, step {work.step.slug} ({hidden_name(work, f'{folder}{only}')[-8:]})"
    )
    with locked(folder, work.check):
        survey = _Survey(work, folder, known, algorithm)
        for history in MHLHistory.walk_child_histories(survey.history):
            Stage(work, history.get_root_path(), "ascmhl").sweep()
        if only is None:
            survey.whole_folder()
        for path in only or ():
            survey.file(path)
        if failure := survey.findings.failure("missing", "changed"):
            raise failure
        written: dict[Any, Any] = {}
        for history in MHLHistory.walk_child_histories(survey.history):
            if history in survey.session.new_hash_lists:
                children = [written[child] for child in history.child_histories if child in written]
                written[history] = _write_generation(work, survey.session, history, children, mark)
        survey.findings.hash_list = written[survey.history].file_path
        return survey.findings


class _Survey:
    """Compares files with the history and, given an algorithm, gathers the next generation."""

    def __init__(self, work: Work, folder: str, known: Mapping[str, str], algorithm: str) -> None:
        self._work, self._folder, self._known, self._algorithm = work, folder, known, algorithm
        self.findings = Findings(folder)
        # The library's own walks go into every share that is mounted further down.
        reach(*(mount.point for mount in MountTable.read().below(os.path.realpath(folder))))
        self.history = _load(folder)
        self.session = MHLGenerationCreationSession(
            self.history, MHLIgnoreSpec(self.history.latest_ignore_patterns())
        )
        patterns = get_ignore_spec_including_nested_ignores(self.history, []).get_pattern_list()
        self._ignored = MHLIgnoreSpec(patterns, [".relay-*"]).get_path_spec()
        if self._ignored.match_file(f"{folder}/"):
            message = f"The ignore patterns of ASC MHL leave out all of {folder}, because of its own path."
            raise StepFailed(ErrorKind.INVALID_REQUEST, message)

    def whole_folder(self) -> None:
        levels = list(self._walk())
        paths = [os.path.join(folder, name) for folder, children in levels for name, _ in children]
        unread = (path for path in paths if path not in self._known and not is_real_folder(path))
        self._work.expect(sum(file_status(path).st_size for path in unread))
        below: dict[str, tuple[str, str]] = {}
        for folder, children in levels:
            context = DirectoryHashContext(self._algorithm) if self._algorithm else None
            for name, is_folder in children:
                path = os.path.join(folder, name)
                checksum = "" if is_folder else self.file(path)
                if context and is_folder:
                    context.append_directory_hashes(_listable(path), *below.pop(path))
                elif context:
                    context.append_file_hash(path, checksum)
            if context:
                below[folder] = context.final_content_hash_str(), context.final_structure_hash_str()
                modified = datetime.fromtimestamp(os.path.getmtime(folder))
                self.session.append_directory_hashes(folder, modified, self._algorithm, *below[folder])
        renamed = self.history.renamed_path_with_previous_path()
        listed = {renamed.get(path, path) for path in self.history.set_of_file_paths()}
        gone = listed - {*paths, self._folder}
        self.findings.missing = [self._relative(path) for path in gone if not self._ignored.match_file(path)]
        for names in (self.findings.missing, self.findings.changed, self.findings.new):
            names.sort()

    def file(self, path: str) -> str:
        """Returns its checksum in the new generation's algorithm."""
        self.findings.count += 1
        original = self._original(path)
        formats = dict.fromkeys(filter(None, [original and original.hash_format, self._algorithm]))
        checksums = self._checksums(path, list(formats))
        if original is None:
            self.findings.new.append(self._relative(path))
        elif checksums[original.hash_format] != original.hash_string:
            self.findings.changed.append(self._relative(path))
            return checksums.get(self._algorithm, "")
        if self._algorithm:
            status = file_status(_listable(path))
            modified = datetime.fromtimestamp(status.st_mtime)
            for name in formats:
                self.session.append_file_hash(path, status.st_size, modified, name, checksums[name])
        return checksums.get(self._algorithm, "")

    def _walk(self) -> Iterator[tuple[str, list[tuple[str, bool]]]]:
        for level in post_order_lexicographic(self._folder, self._ignored):
            self._work.check()
            self._work.private.refuse_entry(level[0], os.lstat(level[0]))
            yield level

    def _original(self, path: str) -> Any:
        history, name = self.history.find_history_for_path(self._relative(path))
        for hash_list in reversed(history.hash_lists):
            entry = hash_list.find_media_hash_for_path(name)
            if entry and entry.path == name and entry.previous_path:
                name = entry.previous_path
        return history.find_original_hash_entry_for_path(name)

    def _checksums(self, path: str, formats: list[str]) -> dict[str, str]:
        checksums = {self._algorithm: self._known[path]} if path in self._known else {}
        if hashers := {name: new_hasher_for_hash_type(name) for name in formats if name not in checksums}:
            with open_source(path) as file:
                self._work.private.refuse_entry(path, os.fstat(file.fileno()))
                for chunk in chunks(self._work, file):
                    for hasher in hashers.values():
                        hasher.update(chunk)
        return checksums | {name: hasher.string_digest() for name, hasher in hashers.items()}

    def _relative(self, path: str) -> str:
        return os.path.relpath(path, self._folder)


@contextmanager
def _closing_on_error() -> Iterator[None]:
    """The library leaves its file open when it fails, and a share cannot remove or replace an open file."""
    try:
        yield
    except Exception as error:
        traceback.clear_frames(error.__traceback__)
        raise


def _load(folder: str) -> Any:
    if not is_real_folder(folder):
        file_status(folder)
        raise StepFailed(ErrorKind.INVALID_REQUEST, f"{folder} is a file. A hash list belongs to a folder.")
    try:
        with _closing_on_error():
            return MHLHistory.load_from_path(folder)
    except OSError:
        raise
    except Exception as error:
        # The library's parsers raise whatever a damaged file happens to cause.
        message = f"The ASC MHL history of {folder} is damaged: {str(error) or type(error).__name__}."
        raise StepFailed(ErrorKind.VERIFICATION_FAILED, message) from error


def _listable(path: str) -> str:
    if _NOT_XML.search(os.path.basename(path)):
        message = f"A hash list cannot hold the name {path!r}: it is not UTF-8 or has a control character."
        raise StepFailed(ErrorKind.INVALID_REQUEST, message)
    return path


def _write_generation(work: Work, session: Any, history: Any, children: list[Any], mark: str) -> Any:
    """Writes the hash list and then the chain, each whole. An interrupted run's own list is used again."""
    root, home = history.get_root_path(), history.asc_mhl_path
    hash_list = next((each for each in history.hash_lists if each.creator_info.comment == mark), None)
    chained = {generation.ascmhl_filename for generation in history.chain.generations}
    if hash_list and hash_list.get_file_name() in chained:
        return hash_list
    stage = Stage(work, root, "ascmhl")
    try:
        stage.create_folder()
        with naming(home), _closing_on_error():
            if hash_list is None:
                hash_list = _new_generation(session, history, children, mark)
                name = f"{hash_list.generation_number:04d}_{os.path.basename(_listable(root))}"
                name += f"_{datetime_now_filename_string()}.mhl"
                hashlist_xml_parser.write_hash_list(hash_list, os.path.join(stage.path, name))
            history.chain.file_path = os.path.join(stage.path, os.path.basename(MHL_CHAIN))
            chain_xml_parser.write_chain(history.chain, hash_list)
        _publish(work, stage.path, home)
    finally:
        stage.discard()
    hash_list.file_path = os.path.join(home, hash_list.get_file_name())
    return hash_list


def _new_generation(session: Any, history: Any, children: list[Any], mark: str) -> Any:
    hash_list = session.new_hash_lists[history]
    hash_list.generation_number = history.latest_generation_number() + 1
    hash_list.referenced_hash_lists = children
    hash_list.process_info.process = MHLProcess("in-place")
    hash_list.process_info.ignore_spec = session.get_relevant_ignore_pattern(history)
    creator = hash_list.creator_info = MHLCreatorInfo()
    creator.tool = MHLTool("Relay", version("relay-workflows"))
    creator.creation_date, creator.host_name, creator.comment = (
        datetime_now_isostring(),
        platform.node(),
        mark,
    )
    for media in hash_list.media_hashes:
        for entry in media.hash_entries:
            # A checksum of a new kind, for a file that has just been verified by its original one.
            if entry.action == "new":
                entry.action = "verified"
    return hash_list


def _publish(work: Work, staged: str, home: str) -> None:
    names = sorted(os.listdir(staged), key=lambda name: not name.endswith(".mhl"))
    made = []
    for name in names:
        apply_mode(work.node, path := os.path.join(staged, name))
        sync_path(path)
        made.append((os.path.join(home, name), (status := os.lstat(path)).st_size, status.st_mtime_ns))
    sync_path(staged)
    work.produces(made)
    if os.path.isdir(home):
        for name in names:
            # After a hang, the chain may have grown without this one.
            work.check_not_left_behind()
            overwrite(os.path.join(staged, name), os.path.join(home, name))
            sync_path(home)
    else:
        overwrite(staged, home)
        sync_path(os.path.dirname(home))
