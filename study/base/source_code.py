"""Finds the source files that a module runs, and fingerprints them. Comments and docstrings do not count."""

import ast
import functools
import importlib.machinery
import importlib.util
import shutil
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType

from study.base.hashing import digest

_OURS = ("study", "trainables")
_ENGINE = ("trainables.engine.loop", "trainables.engine.lanes", "trainables.engine.parallel")
# Modules that gave way to another folder's of the same name, by their own folder and that name.
_set_aside: dict[tuple[Path, str], dict[str, ModuleType]] = {}


def training_code(method: type) -> str:
    """The fingerprint of all the code that decides a fit of `method`."""
    return code_digest(method.__module__, *_ENGINE)


@functools.cache
def code_digest(*modules: str) -> str:
    """Cached, since a process goes on running the code that it first imported."""
    return digest({name: _read(path)[0] for name, path in source_files(*modules).items()})


def source_files(*modules: str) -> dict[str, Path]:
    """`modules`, their parent packages and all that these import, at any depth, apart from installed libraries."""
    own = {"trainables", *(name.partition(".")[0] for name in modules)}
    found: dict[str, Path] = {}
    waiting = list(modules)
    while waiting:
        name = waiting.pop()
        if "." in name and name not in found:
            waiting.append(name.rpartition(".")[0])
        if name not in found and (path := _locate(name, own)):
            found[name] = path
            package = name if path.name == "__init__.py" else name.rpartition(".")[0]
            waiting += (importlib.util.resolve_name(imported, package) for imported in _read(path)[1])
    return found


def own_sources(*modules: str) -> dict[str, Path]:
    """The user's own files among those that `modules` need."""
    found = sorted(source_files(*modules).items())
    return {name: path for name, path in found if name.partition(".")[0] not in _OURS}


def copy_sources(sources: Mapping[str, Path], target: Path) -> None:
    """Lay the modules out under `target`, ready to import."""
    for name, source in sources.items():
        copy = target / file_name(name, source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, copy)


def file_name(module: str, source: Path) -> str:
    return module.replace(".", "/") + ("/__init__.py" if source.name == "__init__.py" else ".py")


def import_from(folder: str | Path) -> None:
    """Make the modules in `folder` importable. A study's own methods are kept beside its file.

    They take the place of modules of the same name from the user's other folders, even ones that are imported
    already. They never take the place of a library.
    """
    home = Path(folder).resolve()
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    names = {path.stem for path in home.glob("*.py")} | {path.parent.name for path in home.glob("*/*.py")}
    names -= {*_OURS, "dashboards", "__init__", "__main__", *sys.stdlib_module_names}
    for name in sorted(filter(str.isidentifier, names)):
        first = _folder_of(importlib.machinery.PathFinder.find_spec(name))
        if first and first != home and not _is_installed(first):
            sys.path.remove(str(folder))
            entries = [Path(entry).resolve() for entry in sys.path]
            sys.path.insert(entries.index(first) if first in entries else 0, str(folder))
            code_digest.cache_clear()
        imported = _folder_of(getattr(sys.modules.get(name), "__spec__", None))
        if imported and imported != home and not _is_installed(imported):
            family = [other for other in list(sys.modules) if other.partition(".")[0] == name]
            _set_aside[imported, name] = {other: sys.modules.pop(other) for other in family}
            code_digest.cache_clear()
        if name not in sys.modules:
            sys.modules.update(_set_aside.pop((home, name), {}))


def _folder_of(spec: importlib.machinery.ModuleSpec | None) -> Path | None:
    """The folder that a top-level module or package is imported from."""
    if spec is None:
        return None
    if spec.submodule_search_locations and not spec.has_location:
        # A package with no __init__.py follows the import path, but its imported modules stay where they were.
        modules = (module for name, module in list(sys.modules.items()) if name.rpartition(".")[0] == spec.name)
        files = (Path(file) for module in modules if (file := getattr(module, "__file__", None)))
        if sys.modules.get(spec.name) and spec is sys.modules[spec.name].__spec__ and (file := next(files, None)):
            return file.parents[2 if file.name == "__init__.py" else 1].resolve()
    places = spec.submodule_search_locations or ([spec.origin] if spec.origin and spec.has_location else [])
    return next((Path(place).parent.resolve() for place in places), None)


def _is_installed(path: Path) -> bool:
    return "site-packages" in path.parts or path.is_relative_to(sysconfig.get_path("purelib"))


def _locate(name: str, own: set[str]) -> Path | None:
    top, *rest = name.split(".")
    if top in sys.stdlib_module_names or (spec := importlib.util.find_spec(top)) is None:
        return None
    if spec.submodule_search_locations:
        places = [Path(folder, *rest) for folder in spec.submodule_search_locations]
        paths = [path for place in places for path in (place / "__init__.py", place.with_suffix(".py"))]
    else:
        paths = [Path(spec.origin)] if spec.origin and not rest else []
    path = next((path for path in paths if path.suffix == ".py" and path.is_file()), None)
    return None if path and _is_installed(path) and top not in own else path


@functools.cache
def _read(path: Path) -> tuple[str, tuple[str, ...]]:
    """A fingerprint of a file's code, and the names that it imports."""
    tree = ast.parse(path.read_bytes())
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = filter(_runs, body)
    return digest(_canonical(tree)), tuple(_imports(tree))


def _runs(statement: ast.stmt) -> bool:
    """False for a docstring, and for imports that only type checkers see."""
    match statement:
        case ast.Expr(value=ast.Constant()) | ast.If(test=ast.Name(id="TYPE_CHECKING"), orelse=[]):
            return False
    return True


def _canonical(node: object) -> object:
    """The same in every Python version, which `ast.unparse` and `ast.dump` are not. New versions add empty fields."""
    if isinstance(node, ast.AST):
        parts = {name: _canonical(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
        return [type(node).__name__, parts]
    if isinstance(node, list):
        return [_canonical(item) for item in node]
    return repr(node)


def _imports(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Call(
                func=ast.Attribute(attr="import_module") | ast.Name(id="import_module"),
                args=[ast.Constant(value=str(name)), *_],
            ):
                yield name
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = "." * node.level + (node.module or "")
            yield base
            yield from (f"{base}{'.' if node.module else ''}{alias.name}" for alias in node.names)
