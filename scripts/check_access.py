"""Fails if the file system is touched from the event loop, or from a thread that others need.

A function touches it if it names one of the calls below, or a function of the project that touches it. A
coroutine may name such a function only among the arguments of `touch` or its like, which also keeps it out
of the database's threads. Nobody may hand one to a pool or a plain thread.

Methods are known by `self`, by their class, or by a name that only methods which touch have.

Usage: check_access.py FOLDER...
"""

import ast
import io
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from sources import imported_names, parsed, verdict

THE_MODULE = "relay.shared.files.access"
# These run the function that they are given by way of that module.
GATES = {"touch", "touch_when_possible", "Call", "in_thread", "tidy_up", "_on_disk", "_patiently"}
THREADS = {"to_thread", "run_in_executor", "start_thread", "run_in_daemon", "submit", "Thread"}
# Modules, classes and functions that touch only Relay's own files, or that can hold up nothing else.
OWN_FILES = {
    THE_MODULE: "the way itself",
    "relay.shared.mounts.MountTable": "the system's table of mounts",
    "relay.shared.encryption": "keys",
    "relay.shared.aws.aws_client": "a certificate",
    "relay.shared.database.schema": "migrations",
    "relay.shared.health.Health._disk_is_full": "the database",
    "relay.cli.hosting.local": "the data folder",
    "relay.cli.hosting.node.whole_node": "the database",
    "relay.cli.hosting.node._listen": "certificates",
    "relay.gateway.web.editor": "the editor's bundle",
    "relay.executor.workflows.gallery": "the examples",
    "relay.executor.commands.launcher.Launcher.start": "Relay's own program",
    "relay.executor.commands.launcher_child": "a process of its own",
    "relay.trigger.watch.runner.Runner": "two threads for each watch folder, started only if it answers",
}
OF_MODULES = {
    "os": "access chdir chmod chown close fchmod fdatasync fdopen fork fstat fstatvfs fsync ftruncate fwalk "
    "getxattr lchown link listdir listxattr lstat makedirs mkdir mkfifo open pathconf popen posix_fallocate "
    "posix_spawn pread pwrite read readlink remove removedirs removexattr rename renames replace rmdir "
    "scandir sendfile setxattr stat statvfs symlink system truncate unlink utime walk write",
    "os.path": "exists getatime getctime getmtime getsize isdir isfile islink ismount lexists realpath "
    "samefile",
    "shutil": "chown copy copy2 copyfile copyfileobj copymode copystat copytree disk_usage make_archive move "
    "rmtree unpack_archive which",
    "tempfile": "NamedTemporaryFile TemporaryDirectory TemporaryFile mkdtemp mkstemp",
    "fcntl": "flock lockf",
    "filecmp": "cmp cmpfiles dircmp",
    "gzip": "open",
    "tarfile": "open",
    "zipfile": "ZipFile",
    "psutil": "disk_usage",
    "glob": "glob iglob",
    "io": "FileIO open",
    "builtins": "open",
    "subprocess": "Popen call check_call check_output run",
    "asyncio": "create_subprocess_exec create_subprocess_shell",
}
CALLS = {f"{module}.{name}" for module, names in OF_MODULES.items() for name in names.split()}
# A Path's, called on anything.
PATH_METHODS = {"read_text", "read_bytes", "write_text", "write_bytes", "iterdir", "glob", "rglob"}
PATH_METHODS |= {"is_dir", "is_file", "is_symlink", "is_mount", "stat", "lstat", "readlink", "samefile"}
PATH_METHODS |= {"chmod", "unlink", "rmdir", "symlink_to", "hardlink_to"}
# Also a Path's, though other things have them: a Path's are given nothing by position but a mode.
BARE_PATH_METHODS = {"exists", "resolve", "mkdir", "touch", "open"}
COMMON_METHODS = {name for kind in (str, list, dict, set, io.FileIO) for name in dir(kind)} | {"run", "start"}
Definition = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass
class Use:
    line: int
    # A dotted name, or a dot and a method's name.
    name: str
    is_called: bool
    is_for_a_thread: bool


@dataclass
class Function:
    file: Path
    node: Definition
    uses: list[Use] = field(default_factory=list)

    @property
    def takes_work(self) -> bool:
        """Only `in_thread` makes a Work, so it is safe to pass such a function on."""
        return any(each.annotation and "Work" in ast.unparse(each.annotation) for each in self.node.args.args)


class Reader:
    """Finds the functions of one file, and what each of them names."""

    def __init__(self, file: Path, tree: ast.Module) -> None:
        parts = file.with_suffix("").parts
        top = max((index for index, part in enumerate(parts) if part == "relay"), default=len(parts) - 1)
        self.functions: dict[str, Function] = {}
        self.methods: list[str] = []
        self._file = file
        self._read(tree, ".".join(parts[top:]), {"open": "builtins.open"} | imported_names(tree))

    def _read(self, scope: ast.AST, name: str, known: dict[str, str]) -> None:
        inner = [each for each in _within(scope) if isinstance(each, Definition | ast.ClassDef)]
        if isinstance(scope, ast.ClassDef):
            known = known | {"self": name, "cls": name}
            self.methods += [f"{name}.{each.name}" for each in inner]
        else:
            known = known | {each.name: f"{name}.{each.name}" for each in inner}
        if isinstance(scope, Definition):
            own = {each.arg for each in _within(scope.args) if isinstance(each, ast.arg)} - {"self", "cls"}
            own |= {n.id for n in _within(scope) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
            known = {each: known[each] for each in known.keys() - own}
            uses = [use for statement in scope.body for use in _uses(statement, known)]
            self.functions[name] = Function(self._file, scope, uses)
        for each in inner:
            self._read(each, f"{name}.{each.name}", known)


def _within(scope: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(scope):
        yield child
        if not isinstance(child, Definition | ast.ClassDef):
            yield from _within(child)


def _uses(node: ast.AST, known: dict[str, str], handed: bool = False, called: bool = False) -> Iterator[Use]:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return
        case ast.Await(ast.Call(ast.Attribute(owner, name), arguments, keywords)) if (
            name not in GATES | THREADS and _dotted(owner, known) != "asyncio"
        ):
            # A method that is awaited is a coroutine, which answers for itself.
            for child in (owner, *arguments, *keywords):
                yield from _uses(child, known, handed)
            return
        case ast.Call(function, arguments, keywords):
            last = getattr(function, "attr", None) or getattr(function, "id", "")
            has_arguments = bool(arguments) and not isinstance(arguments[0], ast.Constant)
            yield from _method(function, known, handed, has_arguments)
            if last in THREADS | {"partial"}:
                for given in arguments[: 2 if last == "run_in_executor" else 1]:
                    yield from _method(given, known, handed or last in THREADS, has_arguments=False)
            yield from _uses(function, known, handed, called=True)
            for child in (*arguments, *keywords):
                # What a gate is given runs in its thread, but for a call that is made in order to give it.
                if last not in GATES or (
                    isinstance(child, ast.Call) and ast.unparse(child.func) != "partial"
                ):
                    yield from _uses(child, known, handed or last in THREADS)
            return
        case ast.Name(name, ast.Load()) if name in known and name not in ("self", "cls"):
            yield Use(node.lineno, known[name] + ".__init__" * called, called, handed)
            yield Use(node.lineno, known[name], called, handed)
        case ast.Attribute(ctx=ast.Load()):
            yield Use(node.lineno, _dotted(node, known), called, handed)
    for child in ast.iter_child_nodes(node):
        yield from _uses(child, known, handed)


def _method(node: ast.AST, known: dict[str, str], handed: bool, has_arguments: bool) -> Iterator[Use]:
    """A method of an object whose class is not known."""
    if isinstance(node, ast.Attribute) and not _is_a_module(node.value, known):
        is_a_paths = node.attr in PATH_METHODS or (node.attr in BARE_PATH_METHODS and not has_arguments)
        yield Use(node.lineno, f"Path.{node.attr}" if is_a_paths else f".{node.attr}", True, handed)


def _is_a_module(node: ast.AST, known: dict[str, str]) -> bool:
    """Or anything else that has been imported, and so goes by its whole name."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return isinstance(node, ast.Name) and node.id in known and node.id.islower() and node.id != "self"


def _dotted(node: ast.AST, known: dict[str, str]) -> str:
    match node:
        case ast.Name(name):
            return known.get(name, "?")
        case ast.Attribute(owner, name):
            return f"{_dotted(owner, known)}.{name}"
        case ast.Call(function):
            return _dotted(function, known)
    return "?"


def _is_exempt(name: str) -> bool:
    return any(f"{name}.".startswith(f"{each}.") for each in OWN_FILES)


def touching(functions: dict[str, Function], methods: list[str]) -> dict[str, str]:
    """Every name that touches the file system, each with the chain of calls by which it does."""
    found = {name: name for name in CALLS | {f"Path.{each}" for each in PATH_METHODS | BARE_PATH_METHODS}}
    namesakes = defaultdict(list)
    for method in methods:
        if (name := method.rpartition(".")[2]) not in COMMON_METHODS:
            namesakes[f".{name}"].append(method)
    plain = {n: f for n, f in functions.items() if isinstance(f.node, ast.FunctionDef) and not _is_exempt(n)}
    count = 0
    while count != (count := len(found)):
        for name, function in plain.items():
            if name not in found and (use := next((u for u in function.uses if u.name in found), None)):
                found[name] = f"{function.node.name} > {found[use.name]}"
        found |= {name: found[each[0]] for name, each in namesakes.items() if all(m in found for m in each)}
    return found


def offences(functions: dict[str, Function], found: dict[str, str]) -> Iterator[str]:
    for name, function in functions.items():
        for use in () if _is_exempt(name) else function.uses:
            if use.name not in found:
                continue
            if use.is_for_a_thread:
                place = "in a thread that is not accounted for"
            elif not isinstance(function.node, ast.AsyncFunctionDef):
                continue
            elif use.is_called or not (use.name in functions and functions[use.name].takes_work):
                place = "from a coroutine"
            else:
                continue
            yield f"{function.file}:{use.line}: `{found[use.name]}` touches files {place}. Use {THE_MODULE}."


def main(folders: list[str]) -> int:
    readers = [Reader(file, tree) for file, tree in parsed(folders).items()]
    functions = {name: function for reader in readers for name, function in reader.functions.items()}
    found = touching(functions, [method for reader in readers for method in reader.methods])
    offending = list(dict.fromkeys(offences(functions, found)))
    return verdict(offending, len(readers), f"none touches a user's path but through {THE_MODULE}.")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
