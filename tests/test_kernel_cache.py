"""The kernel cache, tested in subprocesses on a copy of its modules."""

import os
import pty
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import grimp
import pytest
from llvmlite import binding

import frugalink
from frugalink.kernel_cache import PORTABLE_CPU_NAME, supports_portable_target
from frugalink.source_digest import list_imported_files

PACKAGE_DIRECTORY = Path(frugalink.__file__).parent
MODULES = {
    "__init__.py": "",
    "constants.py": "OFFSET = 1",
    "callee.py": """
from frugalink.constants import OFFSET
from frugalink.jit import kernel

@kernel
def add_offset(value):
    return value + OFFSET
""",
    "caller.py": """
from frugalink import callee
from frugalink.jit import kernel

@kernel
def compute(value):
    return 2 * callee.add_offset(value)
""",
}
CALL_KERNEL = "from frugalink.caller import compute; print(compute(20), 'compiled' * len(compute.stats.cache_misses))"


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A package `frugalink` in the working directory, with the real cache and two kernels."""
    directory = tmp_path / "original" / "frugalink"
    (directory / "cli").mkdir(parents=True)
    for name in ("jit.py", "kernel_cache.py", "source_digest.py", "cli/progress.py"):
        shutil.copy(PACKAGE_DIRECTORY / name, directory / name)
    for name, source in MODULES.items():
        (directory / name).write_text(source)
    monkeypatch.chdir(directory.parent)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user-cache"))
    return directory


def run_script(script=CALL_KERNEL, stderr=None, **environment):
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, env=os.environ | environment, stderr=stderr, text=True).strip()


def test_cache_survives_installation_and_loads_without_the_compiler(package, tmp_path, monkeypatch):
    assert run_script() == "42 compiled"
    shutil.copytree(package, tmp_path / "installed" / "frugalink", copy_function=shutil.copyfile)
    monkeypatch.chdir(tmp_path / "installed")
    assert run_script(f"{CALL_KERNEL}; import sys; assert 'numba.np.arraymath' not in sys.modules") == "42"


def test_compiled_caller_links_the_cached_callee(package):
    run_script("from frugalink.callee import add_offset; add_offset(1)")
    script = f"{CALL_KERNEL}; from frugalink.callee import add_offset; assert add_offset.stats.cache_hits"
    assert [run_script(script), run_script()] == ["42 compiled", "42"]


def test_change_in_an_indirect_import_and_corrupt_files_are_cache_misses(package):
    run_script()
    (package / "constants.py").write_text("OFFSET = 10")
    assert run_script() == "60 compiled"
    for file in (package / ".kernel_cache").iterdir():
        file.write_bytes(file.read_bytes()[:-100])
    assert run_script() == "60 compiled"


@pytest.mark.skipif(not supports_portable_target(binding.get_host_cpu_features().flatten()), reason="needs AVX2")
def test_portable_code_is_loaded_only_by_a_processor_that_supports_it(package):
    run_script(NUMBA_CPU_NAME=PORTABLE_CPU_NAME, NUMBA_CPU_FEATURES="")
    assert run_script() == "42"
    assert run_script(NUMBA_CPU_NAME="nehalem", NUMBA_CPU_FEATURES="+sse4.2,-avx2") == "42 compiled"


def test_unwritable_directories(package):
    (package / ".kernel_cache").touch()  # A file blocks the directory even for root.
    assert run_script(XDG_CACHE_HOME=str(package / ".kernel_cache")) == "42 compiled"
    assert [run_script(), run_script()] == ["42 compiled", "42"]


def test_kernel_without_a_source_file(package):
    assert run_script("from frugalink.jit import kernel; print(kernel(lambda n: n + 1)(41))") == "42"


def test_cached_kernel_can_hash_text(package):
    (package / "text.py").write_text("from frugalink.jit import kernel\nhash_text = kernel(lambda text: hash(text))")
    script = "from frugalink.text import hash_text; print(hash_text('a') == hash('a'), len(hash_text.stats.cache_hits))"
    assert [run_script(script), run_script(script)] == ["True 0", "True 1"]


def test_compilation_progress_is_shown_only_on_a_terminal(package):
    script = f"from frugalink.cli import progress; progress.display_compilation_progress(); {CALL_KERNEL}"
    controller, terminal = pty.openpty()
    assert run_script(script, stderr=terminal, TERM="xterm") == "42 compiled"
    os.close(terminal)
    output = b""
    with os.fdopen(controller, "rb", buffering=0) as file, suppress(OSError):
        while chunk := file.read(4096):
            output += chunk
    assert b"compiling kernels" in output
    shutil.rmtree(package / ".kernel_cache")
    assert run_script(script, stderr=subprocess.STDOUT) == "42 compiled"


def test_import_scanner_finds_every_import():
    def get_source_file(module):
        path = PACKAGE_DIRECTORY.parent.joinpath(*module.split("."))
        return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")

    graph = grimp.build_graph("frugalink", cache_dir=None)
    for module in graph.modules:
        expected = set(map(get_source_file, graph.find_modules_directly_imported_by(module)))
        assert expected <= list_imported_files(get_source_file(module)), module


def test_second_run_compiles_nothing(tmp_path):
    (tmp_path / "short.txt").write_text("CPU\nWHO\nNASA\n")
    (tmp_path / "long.txt").write_text("World Health Organization\ncentral processing unit\n")
    script = "import logging, frugalink.cli; logging.basicConfig(level='DEBUG'); frugalink.cli.main()"
    command = [sys.executable, "-c", script, "link", "short.txt", "long.txt", "--search=mock", "--out=links.csv"]
    for store in ("first", "second"):
        process = subprocess.run([*command, f"--store={store}"], cwd=tmp_path, capture_output=True, check=True)
    assert b"Compiling" not in process.stderr
