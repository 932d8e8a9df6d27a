"""The disk cache of compiled kernels. It replaces numba's, through private members of the pinned version.

numba's own cache misses a change in a callee's file, cannot be read where it cannot be written, and imports the
whole compiler to load a kernel.
"""

import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from llvmlite import binding
from numba.core import caching, compiler, environment, serialize
from numba.core.runtime import rtsys
lazy import platformdirs

from frugalink.source_digest import compute_source_digest

PACKAGE_CACHE_DIRECTORY = Path(__file__).with_name(".kernel_cache")

# Nearly every x86 processor since 2015 runs this target, so a wheel is compiled for it.
PORTABLE_CPU_NAME = "x86-64-v3"
PORTABLE_CPU_FEATURES = {"+avx", "+avx2", "+bmi", "+bmi2", "+f16c", "+fma", "+lzcnt", "+movbe", "+xsave"}

_numba_config: Any = numba.config  # Its attributes are set dynamically.
_CHECKSUM_SIZE = hashlib.sha256().digest_size
_COMPILER_VERSIONS = sys.implementation.cache_tag, getattr(sys, "abiflags", ""), numba.__version__, llvmlite.__version__


class KernelCache(caching.NullCache):
    """One file for each signature and target of a kernel. There is no index, so processes can write concurrently."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._function, self._options, code = function, options, function.__code__
        # Read now: by the first call the files may no longer hold the code that was imported.
        self._source_digest = compute_source_digest(Path(code.co_filename)) + b"%d" % code.co_firstlineno

    def load_overload(self, sig: Any, target_context: Any) -> compiler.CompileResult | None:
        """Load the kernel for the argument types `sig`. A stale or corrupt file is a cache miss."""
        for directory in _iterate_directories():
            for target in _list_compatible_targets(target_context.codegen()):
                with suppress(OSError):
                    content = (directory / self._get_file_name(sig, target)).read_bytes()
                    if content[:_CHECKSUM_SIZE] == self._compute_checksum(payload := content[_CHECKSUM_SIZE:]):
                        return _deserialize(payload, target_context)
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        """Save the compiled kernel `cres` in the first writable directory, if there is one."""
        if cres.library.has_dynamic_globals:  # The code holds addresses of this process.
            return
        payload, file_name = _serialize(cres), self._get_file_name(sig, cres.codegen.magic_tuple())
        for directory in _iterate_directories():
            temporary_file = directory / f"{uuid.uuid4().hex}.tmp"
            with suppress(OSError):
                directory.mkdir(parents=True, exist_ok=True)
                try:
                    temporary_file.write_bytes(self._compute_checksum(payload) + payload)
                    temporary_file.replace(directory / file_name)
                    return
                finally:
                    temporary_file.unlink(missing_ok=True)

    def _compute_checksum(self, payload: bytes) -> bytes:
        return hashlib.sha256(self._source_digest + payload).digest()

    def _get_file_name(self, signature: Any, target: tuple[str, ...]) -> str:
        function = self._function
        closure = [serialize.dumps(cell.cell_contents) for cell in function.__closure__ or ()]
        settings = self._options, _COMPILER_VERSIONS, int(_numba_config.OPT), _numba_config.BOUNDSCHECK
        key = repr((function.__module__, function.__qualname__, closure, str(signature), target, settings))
        return f"{function.__name__.strip('<>')}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.bin"


def supports_portable_target(cpu_features: str) -> bool:
    """Tell whether a processor with LLVM's comma-separated `cpu_features` runs code for `PORTABLE_CPU_NAME`."""
    return PORTABLE_CPU_FEATURES.issubset(cpu_features.split(","))


@cache
def _list_compatible_targets(codegen: Any) -> list[tuple[str, ...]]:
    triple, _, cpu_features = host = codegen.magic_tuple()
    return [host, (triple, PORTABLE_CPU_NAME, "")] if supports_portable_target(cpu_features) else [host]


def _iterate_directories() -> Iterator[Path]:
    # Installations of different versions must not overwrite one another's files.
    subdirectory = hashlib.sha256(bytes(PACKAGE_CACHE_DIRECTORY)).hexdigest()[:16]
    if _numba_config.CACHE_DIR:
        yield Path(_numba_config.CACHE_DIR, f"frugalink-{subdirectory}")
    yield PACKAGE_CACHE_DIRECTORY
    yield platformdirs.user_cache_path("frugalink-kernels") / subdirectory


def _serialize(result: Any) -> bytes:
    library_state, *state, environments = result._reduce()
    module = result.library._get_module_for_linking()
    symbols = [value.name for value in (*module.functions, *module.global_variables) if not value.is_declaration]
    # A pickled environment imports its module for the globals, which only numba's object mode reads.
    return serialize.dumps((library_state, symbols, state, [(each.consts, each.env_name) for each in environments]))


def _deserialize(payload: bytes, target_context: Any) -> Any:
    rtsys.initialize(target_context)
    if b"_numba_hashsecret" in payload:  # The only symbols that an implementation module defines when imported.
        target_context.refresh()
    (name, kind, (object_code, bitcode)), symbols, state, environment_states = pickle.loads(payload)
    environments = tuple(environment._rebuild_env("builtins", *each) for each in environment_states)
    # Parsing the bitcode is half of the loading time, and only the compilation of a caller needs it.
    target_context.codegen()._engine._defined_symbols.update(symbols)
    state = (name, kind, (object_code, _get_empty_bitcode())), *state, environments
    result: Any = compiler.CompileResult._rebuild(target_context, *state)
    result.library._get_module_for_linking = cache(lambda: binding.parse_bitcode(bitcode))
    return result


@cache
def _get_empty_bitcode() -> bytes:
    return binding.parse_assembly("").as_bitcode()
