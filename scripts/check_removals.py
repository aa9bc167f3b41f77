"""Fails if any source file but the one meant for it removes, renames or replaces a file.

Usage: check_removals.py FOLDER...
"""

import ast
import sys
from collections.abc import Iterator

from sources import imported_names, parsed, verdict

THE_MODULE = "relay/shared/files/removal.py"
# These mean nothing else, whatever they are called on.
ALWAYS = {"unlink", "rmtree", "rmdir", "removedirs", "renames", "posix_rename", "rename_if_free"}
ALWAYS |= {"delete_object", "delete_objects"}
OF_MODULES = {
    "os": {"remove", "rename", "replace", "truncate"},
    "shutil": {"move"},
}


def offences(tree: ast.AST) -> Iterator[tuple[int, str]]:
    """Each line, and the name that it uses. A function that is only passed on counts too."""
    modules = imported_names(tree)
    for node in ast.walk(tree):
        match node:
            case ast.ImportFrom(module=module, names=names):
                banned = ALWAYS | OF_MODULES.get(module or "", set())
                yield from ((node.lineno, each.name) for each in names if each.name in banned)
            case ast.Attribute(attr=name) if name in ALWAYS:
                yield node.lineno, name
            case ast.Attribute(ast.Name(owner), name) if name in OF_MODULES.get(modules.get(owner, ""), ()):
                yield node.lineno, name
            # A path's. Text's `replace` takes two arguments, and a date's takes keywords.
            case ast.Call(ast.Attribute(attr="replace" | "rename" as name), [_], []):
                yield node.lineno, name
            # A file server's.
            case ast.Await(ast.Call(ast.Attribute(attr="remove" | "rename" as name))):
                yield node.lineno, name


def main(folders: list[str]) -> int:
    files = parsed(folders)
    found = [
        f"{file}:{line}: `{name}` belongs in {THE_MODULE}. Call one of its functions."
        for file, tree in files.items()
        if not file.as_posix().endswith(THE_MODULE)
        for line, name in sorted(set(offences(tree)))
    ]
    return verdict(found, len(files), f"only {THE_MODULE} removes or replaces any.")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
