"""What the checks of the source have in common: finding its files, and reading their imports."""

import ast
from collections.abc import Iterable
from pathlib import Path


def parsed(folders: Iterable[str]) -> dict[Path, ast.Module]:
    files = sorted(file for folder in folders for file in Path(folder).rglob("*.py"))
    return {file: ast.parse(file.read_bytes()) for file in files}


def imported_names(tree: ast.AST) -> dict[str, str]:
    """The whole dotted name of what each import binds, wherever in the file it stands."""
    names = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                names[alias.asname or top] = alias.name if alias.asname else top
        elif isinstance(node, ast.ImportFrom):
            names |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    return names


def verdict(offences: list[str], file_count: int, all_is_well: str) -> int:
    """Prints it, and returns the exit code. To find no files at all is a failure too."""
    print("\n".join(offences) or f"Of {file_count} files, {all_is_well}")
    return int(bool(offences) or not file_count)
