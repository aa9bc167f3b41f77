"""Decides what each settled file means, and offers deliveries as jobs.

Everything here blocks, and runs on one thread of the watch folder's own.
"""

import hashlib
import os
import posixpath
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from relay.shared import system
from relay.shared.files.private import PrivateFiles
from relay.trigger.watch.arrivals import Arrivals, Group
from relay.trigger.watch.backlog import Backlog
from relay.trigger.watch.chains import chain_hold
from relay.trigger.watch.flags import Flag, Flags
from relay.trigger.watch.jobs import Away, Jobs, Offer, SourceCheck
from relay.trigger.watch.last_look import LastLook
from relay.trigger.watch.memory import Memory, MemoryStore, Origin, Remembered
from relay.trigger.watch.rules import Rules
from relay.trigger.watch.scan import Scan, scan
from relay.trigger.watch.stamp import Stamp
from relay.trigger.watch.units import Delivery, Hold
from relay.trigger.watch.volumes import Layout

_BATCH_FILES = 200
_KEEP_ABSENT = 30 * 24 * 3600
_FORGET_INTERVAL = 3600


@dataclass
class _Candidate:
    """A whole, settled delivery, set against what is remembered of it."""

    group: Group
    delivery: Delivery
    stamps: dict[str, Stamp]
    earlier: dict[str, Remembered]  # Its files that are still the ones remembered, edited or not.

    @property
    def earlier_job(self) -> str | None:
        files = (self.earlier.get(path) for path in self.delivery.anchors)
        return next((file.job_id for file in files if file and file.job_id), None)

    def is_altered(self, path: str) -> bool:
        return path not in self.earlier or not self.earlier[path].stamp.same_content(self.stamps[path])


class Watcher:
    def __init__(
        self,
        rules: Rules,
        store: MemoryStore,
        jobs: Jobs,
        clock: Callable[[], float] = time.monotonic,
        private: PrivateFiles | None = None,
        slug: str = "",
    ) -> None:
        self.rules = rules
        self.clock = clock
        self.private = private
        self.exposure = ""  # How the folder reaches Relay's own files. While it does, nothing starts.
        self.memory = Memory(rules, store)
        self.arrivals = Arrivals(rules, self.memory, clock)
        self.refusal: Hold | None = None  # Why settled deliveries are not being taken just now.
        self._flags = Flags(rules.root, store, jobs.set_attention)
        self._backlog = Backlog(store, slug)
        self._jobs = jobs
        self._has_scanned = False
        self._armed_at_ns = time.time_ns()
        self._resume_at = 0.0
        self._forgot_at = clock()
        self._held: set[str] = set()

    def load(self) -> None:
        self.memory.load()
        self._flags.load()
        self._backlog.load()

    def take_scan(self, found: Scan) -> None:
        """Takes in a scan of the whole folder."""
        self.exposure = found.exposure
        if self.exposure:
            return
        self.arrivals.layout = layout = Layout.read(self.rules)
        if self._flags.is_new_folder and "" not in found.unreadable:
            self._meet_existing(found.differing)
        self.arrivals.look(found.differing, unlisted=found.unlisted)
        if "" not in found.unreadable:
            self._backlog.take_scan(self.arrivals)
        self.arrivals.layout_at_last_scan = None if found.unreadable else layout
        self._has_scanned = self._has_scanned or "" not in found.unreadable

    def take_events(self, removed: Iterable[str], touched: Iterable[str], folders: Iterable[str]) -> None:
        if self._flags.is_new_folder or self.exposure:
            return  # The first scan must see these files before anything else does.
        for path in removed:
            # Lost even if a file is there again: that one may have the old one's inode number.
            self.arrivals.lose(path, removed=True)
        paths = (path for path in touched if self.rules.tracks(path))
        self.arrivals.look(
            (p for p in paths if self.rules.reaches(posixpath.dirname(p))), announced=system.ANNOUNCES_CLOSING
        )
        for folder in folders:
            if self.rules.reaches(folder):
                self._rescan(folder, deep=True)

    def next_step_at(self) -> float | None:
        due = 0.0 if self.refusal else self.arrivals.next_due()
        return None if due is None or self.exposure else max(due, self._resume_at)

    def step(self) -> None:
        """Deals with a batch of the deliveries whose time has come."""
        now = self.clock()
        if now < self._resume_at or self.exposure:
            return
        due = self.arrivals.take_due(_BATCH_FILES)
        try:
            self.refusal = self._decide(self._assemble(self._confirm(due)))
            self.memory.save()
            self._update_flags()
        except Away as exc:
            self.refusal = Hold("unreachable", str(exc))
        finally:
            for group in due:
                if group.due is None and self.arrivals.groups.get(group.key) is group:
                    self.arrivals.plan(group, self.arrivals.settled_at(group))
        if self.refusal:
            self._resume_at = self.clock() + self.rules.poll

    def _rescan(self, folder: str, *, deep: bool) -> None:
        found = scan(self.rules, self.arrivals, folder, deep=deep, private=self.private)
        self.arrivals.look(found.differing, unlisted=found.unlisted)

    def _meet_existing(self, paths: list[str]) -> None:
        if not self.rules.start_existing:
            existing = [path for path in paths if self.rules.counts(path) and not self.memory.get(path)]
            for path, stamp in self.arrivals.read(existing):
                # A share's change times are on another clock, so there this cannot be told.
                is_local = not self.arrivals.layout.is_share(path)
                if stamp and not (is_local and stamp.changed_ns > self._armed_at_ns):
                    self.arrivals.conclude(path, self._record(path, stamp, Origin.EXISTING))
            self.memory.save()
        self._flags.save()

    def _confirm(self, due: list[Group]) -> list[Group]:
        """The groups that a last look finds unchanged and closed, less the workflow's own outputs."""
        if not due:
            return []
        # A share may have been mounted since these files were first seen.
        self.arrivals.layout = Layout.read(self.rules)
        quiet, last_look = [], LastLook(self.rules, self.arrivals, self.private)
        for group in due:
            if self.clock() < self.arrivals.settled_at(group) or last_look.finds_change(group):
                continue
            if hold := last_look.obstacle(group):
                self._hold(group, hold)
                self.arrivals.stir(group, hold)
                continue
            group.quiet = True
            quiet.append(group)
        arrivals = {path: a for group in quiet for path in group.paths if (a := self.arrivals.get(path))}
        if unvetted := {path: arrival.stamp for path, arrival in arrivals.items() if not arrival.vetted}:
            for path in self._jobs.own_outputs(unvetted):
                self.arrivals.conclude(path, self._record(path, unvetted[path], Origin.OWN_OUTPUT))
            for arrival in arrivals.values():
                arrival.vetted = True
        return [group for group in quiet if self.arrivals.groups.get(group.key) is group]

    def _assemble(self, quiet: list[Group]) -> list[_Candidate]:
        whole: list[tuple[Group, Delivery]] = []
        for group in quiet:
            result = self.arrivals.unit.assemble(group.key)
            if isinstance(result, Hold):
                self._hold(group, result)
            elif result is None:
                self._close(group)
            else:
                group.hold = None
                whole.append((group, result))
        # The last scan may be old, and a delivery must not leave without a part that came since.
        for folder, deep in {
            extent for group, _ in whole if (extent := self.arrivals.unit.extent(group.key))
        }:
            self._rescan(folder, deep=deep)
        for _, delivery in whole:
            self.arrivals.look(delivery.sidecars.values())
        candidates = (self._compare(group, delivery) for group, delivery in whole if group.quiet)
        return [candidate for candidate in candidates if candidate]

    def _compare(self, group: Group, delivery: Delivery) -> _Candidate | None:
        candidate = _Candidate(group, delivery, {}, {})
        for path in delivery.files:
            arrival, known = self.arrivals.get(path), self.memory.get(path)
            if known and known.absent_since:
                known = None
            latest = arrival or known
            if latest is None or not self.arrivals.is_quiet(path):
                return None
            candidate.stamps[path] = latest.stamp
            if known and (arrival is None or self._is_same_inode(path, known, arrival.stamp)):
                candidate.earlier[path] = known
        return candidate

    def _is_same_inode(self, path: str, known: Remembered, stamp: Stamp) -> bool:
        born_ns = system.birth_time_ns(self.rules.absolute(path))
        return known.stamp.inode == stamp.inode and known.born_ns == born_ns

    def _decide(self, candidates: list[_Candidate]) -> Hold | None:
        earlier_jobs = {job for candidate in candidates if (job := candidate.earlier_job)}
        checks = self._jobs.source_checks(earlier_jobs) if earlier_jobs else {}
        starting = []
        for candidate in candidates:
            job, delivery = candidate.earlier_job, candidate.delivery
            altered = [path for path in delivery.files if candidate.is_altered(path)]
            if job is None:
                is_new = any(map(candidate.is_altered, delivery.anchors))
            elif checks[job] == SourceCheck.NOT_YET:
                reason = f"it changed while job {job} was waiting to begin; it starts anew when that one ends"
                self._hold(candidate.group, Hold("job_queued", reason))
                continue
            else:
                is_new = checks[job] == SourceCheck.FAILED or (bool(altered) and self.rules.start_on_change)
            if is_new and (chain := chain_hold(self.memory, delivery.path)):
                self._break_chain(candidate.group, chain)
                continue
            if is_new:
                starting.append(candidate)
                continue
            if job and altered:
                self._flag_edit(altered[0], job)
            self._absorb(candidate, edited=bool(job and altered))
        return self._start(starting) if starting else None

    def _break_chain(self, group: Group, hold: Hold) -> None:
        self._hold(group, hold)
        message = f"{self.rules.absolute(group.key)} has not started because {hold.reason}."
        advice = "Send the script's output elsewhere, or list it under 'ignore'. Renaming the file starts it."
        self._flags.add(Flag("job_chain", group.key, message, advice))

    def _flag_edit(self, path: str, job: str) -> None:
        message = f"{self.rules.absolute(path)} changed after job {job} had started, and started no new job."
        advice = (
            "Check that job's result. To process the change, move the delivery out of the folder and copy "
            "it in again, or set 'on_change: start'."
        )
        self._flags.add(Flag("file_changed", path, message, advice, job))

    def _start(self, candidates: list[_Candidate]) -> Hold | None:
        offers = [
            Offer(self._event_key(each), each.delivery, each.stamps, self._backlog.covers(each.stamps))
            for each in candidates
        ]
        refusal = None
        for candidate, answer in zip(candidates, self._jobs.offer(offers), strict=True):
            if answer.refusal:
                refusal = answer.refusal
                continue
            origin = Origin.STARTED if answer.job_id else Origin.OWN_OUTPUT
            for path, stamp in candidate.stamps.items():
                self.arrivals.conclude(path, self._record(path, stamp, origin, answer.job_id))
            self._close(candidate.group)
        # Only while deliveries arrive, so that a share which stays away for months is not forgotten.
        if self.clock() - self._forgot_at > _FORGET_INTERVAL:
            self._forgot_at = self.clock()
            self.memory.forget_absent(before=time.time() - _KEEP_ABSENT)
        return refusal

    def _event_key(self, candidate: _Candidate) -> str:
        """The same after a crash between the job's start and its being remembered here."""
        digest = hashlib.sha256()
        for path, stamp in candidate.stamps.items():
            if path not in candidate.earlier or candidate.earlier[path].origin != Origin.OWN_OUTPUT:
                digest.update(os.fsencode(self.rules.absolute(path)) + b"\0" + stamp._replace(inode=0).pack())
            # On a volume without change times, only this tells a second delivery from the first.
            if (before := self.memory.get(path)) and before.was_removed:
                digest.update(f"{before.job_id}/{before.absent_since}".encode())
        return digest.hexdigest()[:32]

    def _absorb(self, candidate: _Candidate, *, edited: bool) -> None:
        """Takes note of a change that starts nothing."""
        job = candidate.earlier_job or ""
        for path, stamp in candidate.stamps.items():
            if self.arrivals.get(path):
                file = candidate.earlier.get(path)
                file = file or self._record(path, stamp, Origin.STARTED if job else Origin.EXISTING, job)
                self.arrivals.conclude(path, replace(file, stamp=stamp, edited=edited or file.edited))
        self._close(candidate.group)

    def _close(self, group: Group) -> None:
        for path in list(group.paths):
            if arrival := self.arrivals.get(path):
                self.arrivals.conclude(path, Remembered(arrival.stamp, Origin.BYSTANDER))
        self.arrivals.groups.pop(group.key, None)

    def _record(self, path: str, stamp: Stamp, origin: Origin, job_id: str = "") -> Remembered:
        return Remembered(stamp, origin, system.birth_time_ns(self.rules.absolute(path)), job_id)

    def _hold(self, group: Group, hold: Hold) -> None:
        now = self.clock()
        if not group.paths and hold.incomplete:
            self._close(group)  # Woken for a companion's sake, long after it was dealt with.
            return
        group.hold = hold
        self._held.add(group.key)
        # Thousands of held files share the effort that a few would get.
        files = len(self._held) + len(group.paths)
        self.arrivals.plan(group, now + self.rules.poll * (1 + files // 1000))
        for key in hold.wakes:
            self.arrivals.wake(key)
        if hold.incomplete and now - group.first_seen >= self.rules.incomplete_after:
            message = f"{self.rules.absolute(group.key)} is still incomplete: {hold.reason}."
            advice = "Supply what is missing, or remove the delivery from the folder."
            self._flags.add(Flag("incomplete_delivery", group.key, message, advice))

    def _update_flags(self) -> None:
        self._held = {key for key in self._held if key in self.arrivals.groups}
        if self._has_scanned:
            self._flags.keep_only(self._still_holds)
            self._flags.save()
        self._flags.publish()

    def _still_holds(self, flag: Flag) -> bool:
        if flag.kind != "file_changed":
            return flag.path in self.arrivals.groups
        file = self.memory.get(flag.path)
        return bool(file and file.edited and not file.absent_since)
