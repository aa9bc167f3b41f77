"""The checks of saved workflows. Each is kept until something that it looked at has changed."""

import asyncio
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from relay.shared.workflow.check import Checked, NodeFacts, check

V = TypeVar("V")
_ABSENT = object()


class _Noting(Mapping[str, V]):
    """A mapping that notes which of its keys are asked for."""

    def __init__(self, mapping: Mapping[str, V]) -> None:
        self._mapping: Mapping[str, V] = mapping
        self._asked: dict[str, object] = {}
        self._listed = False

    def __getitem__(self, key: str) -> V:
        self._asked[key] = self._mapping.get(key, _ABSENT)
        return self._mapping[key]

    def __iter__(self) -> Iterator[str]:
        self._listed = True
        return iter(self._mapping)

    def __len__(self) -> int:
        return len(self._mapping)

    def close(self) -> "_Noted":
        return _Noted(self._asked, self._listed)


@dataclass(frozen=True)
class _Noted:
    asked: dict[str, object]
    listed: bool

    def holds_for(self, mapping: Mapping[str, object]) -> bool:
        return not self.listed and self.asked == {key: mapping.get(key, _ABSENT) for key in self.asked}


@dataclass
class _Kept:
    digest: str
    checked: Checked
    # The revision of the workflows for which it is known to be right.
    revision: str
    noted: list[_Noted]


class SavedChecks:
    def __init__(self) -> None:
        self._kept: dict[str, _Kept] = {}
        # All the facts but those about workflows, which change far more often.
        self._background = NodeFacts()
        # Lists that are asked for together share their checks.
        self._checking = asyncio.Lock()

    def forget(self, workflow_id: str) -> None:
        self._kept.pop(workflow_id, None)

    async def of(
        self, sources: Mapping[str, tuple[str, str]], facts: NodeFacts, revision: str
    ) -> dict[str, Checked]:
        """Takes each workflow's digest and source by its id."""
        background = replace(facts, workflows={}, enabled=frozenset(), holders=None)
        if background != self._background:
            self._background, self._kept = background, {}
        kept, results = self._kept, {}
        mappings = (facts.workflows, dict.fromkeys(facts.enabled), facts.holders or {})
        for workflow_id, (digest, source) in sources.items():
            async with self._checking:
                known = kept.get(workflow_id)
                if not (known and known.digest == digest and _holds(known, revision, mappings)):
                    checked, noted = await asyncio.to_thread(_check, source, facts, mappings[1])
                    known = kept[workflow_id] = _Kept(digest, checked, revision, noted)
            results[workflow_id] = known.checked
        return results


def _holds(kept: _Kept, revision: str, mappings: tuple[Mapping[str, object], ...]) -> bool:
    return kept.revision == revision or all(map(_Noted.holds_for, kept.noted, mappings))


def _check(source: str, facts: NodeFacts, enabled: Mapping[str, None]) -> tuple[Checked, list[_Noted]]:
    workflows, switched_on, holders = _Noting(facts.workflows), _Noting(enabled), _Noting(facts.holders or {})
    checked = check(source, replace(facts, workflows=workflows, enabled=switched_on.keys(), holders=holders))
    return checked, [workflows.close(), switched_on.close(), holders.close()]
