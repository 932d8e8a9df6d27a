"""Digests of source code, which tell whether a compiled kernel is stale."""

import hashlib
import re
from functools import cache
from pathlib import Path

_IMPORT_STATEMENT = re.compile(r"\n *(?:lazy )?(?:import (frugalink\S*)|from (frugalink\S*) import (\([^)]*\)|.*))")
_ROOT_DIRECTORY = Path(__file__).parent.parent


@cache
def compute_source_digest(path: Path) -> bytes:
    """Hash the module at `path` and every module of frugalink that it imports, directly or indirectly.

    A compiled kernel contains the kernels and the constants that it uses, so its own file is not enough.

    Args:
        path: The module's source file.

    Returns:
        A digest that depends on the files' contents, but not on their location or modification time.

    Raises:
        OSError: If a source file cannot be read.
    """
    visited, pending = set(), {path}
    while pending:
        visited |= pending
        pending = {imported for module in pending for imported in list_imported_files(module)} - visited
    return hashlib.sha256("\0".join(sorted(map(_read_source, visited))).encode()).digest()


@cache
def list_imported_files(path: Path) -> set[Path]:
    """List the source files of frugalink that the module at `path` imports. `ast.parse` would slow the start-up."""
    names = set()
    for module, parent, members in _IMPORT_STATEMENT.findall("\n" + _read_source(path)):
        names |= {module or parent, *(f"{parent}.{member}" for member in re.findall(r"\w+", members))}
    return {file for name in names if (file := _find_source_file(name))}


@cache
def _find_source_file(module_name: str) -> Path | None:
    stem = _ROOT_DIRECTORY.joinpath(*module_name.split("."))
    return next((file for file in (stem.with_suffix(".py"), stem / "__init__.py") if file.is_file()), None)


@cache
def _read_source(path: Path) -> str:
    return path.read_text(encoding="utf-8")
