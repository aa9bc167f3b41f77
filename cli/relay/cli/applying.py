"""Applying files to a node, each after whatever it names."""

from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from relay.cli.client import Client
from relay.cli.inputs import read_source, source_files
from relay.cli.output import Row, file_problem, problem_line
from relay.shared.errors import Invalid, NotNow
from relay.shared.workflow.load import LoadError, load


def apply_files(node: Client, files: list[Path]) -> list[Row]:
    """A file that cannot be read is refused like one with problems, and the others are still applied."""
    sources, results = {}, []
    for file in files:
        try:
            sources[file] = read_source(file)
        except Invalid as error:
            results.append(_refused(file, error))
    for file in _in_dependency_order(sources):
        try:
            results.append({"file": str(file), **node.call("workflows.Apply", source=sources[file])})
        except (Invalid, NotNow) as error:
            results.append(_refused(file, error))
    return results


def _refused(file: Path, error: Exception) -> Row:
    nothing = {"kind": "", "id": "", "version": 0, "enabled": False}
    return {"file": str(file), **nothing, "result": "refused", "problems": [file_problem(error)]}


def files_named_by(file: Path, source: str) -> list[Path]:
    """The files beside this one that declare the blocks, workflows and collections it names, and theirs."""
    wanted = _named(_data(source))
    holders: dict[tuple[str, str], tuple[Path, dict[str, Any]]] = {}
    for other in source_files([file.parent]) if wanted else ():
        with suppress(Invalid):
            data = _data(read_source(other))
            for name in _declared(data):
                holders.setdefault(name, (other, data))
    found: dict[Path, None] = {}
    for name in wanted:
        if name in holders and holders[name][0] not in found:
            found[holders[name][0]] = None
            wanted += _named(holders[name][1])
    return list(found)


def describe_applied(applied: Row) -> list[str]:
    lines = [problem_line(applied["file"], problem) for problem in applied["problems"]]
    if applied["result"] == "refused":
        return [*lines, f"{applied['file']}: refused, and nothing was changed."]
    state = f" (version {applied['version']}, {'enabled' if applied['enabled'] else 'disabled'})"
    return [
        *lines,
        f"{applied['kind']} {applied['id']}: {applied['result']}{state * bool(applied['version'])}",
    ]


def _in_dependency_order(sources: dict[Path, str]) -> list[Path]:
    contents = {file: _data(source) for file, source in sources.items()}
    holders = {name: file for file, data in contents.items() for name in _declared(data)}
    needs = {
        file: [holders[name] for name in _named(data) if holders.get(name, file) != file]
        for file, data in contents.items()
    }
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError:
        # Workflows may start each other. Blocks may not, so those still go first.
        return sorted(
            sources, key=lambda file: ("steps" in contents[file], "trigger.block" not in sources[file])
        )


def _data(source: str) -> dict[str, Any]:
    try:
        data = load(source).data
    except LoadError:
        return {}  # The node says what is wrong with it.
    return data if isinstance(data, dict) else {}


def _declared(data: dict[str, Any]) -> list[tuple[str, str]]:
    return [(key, str(data[key])) for key in ("id", "collection") if key in data]


def _named(value: Any) -> list[tuple[str, str]]:
    if isinstance(value, list):
        return [name for item in value for name in _named(item)]
    if not isinstance(value, dict):
        return []
    kinds = {"block": "id", "workflow": "id", "collection": "collection"}
    own = [(kind, value[key]) for key, kind in kinds.items() if isinstance(value.get(key), str)]
    return own + _named(list(value.values()))
