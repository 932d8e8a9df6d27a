"""The build backend: hatchling, with a hook that puts compiled kernels into the wheel."""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from hatchling import build
from hatchling.build import *  # noqa: F403
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

CACHE_DIRECTORY = "frugalink/.kernel_cache"


def get_requires_for_build_wheel(config_settings=None):
    """Add the runtime dependencies. hatchling's own option would also install them for an editable build."""
    project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
    return build.get_requires_for_build_wheel(config_settings) + project["dependencies"]


class KernelBuildHook(BuildHookInterface):
    """Run `compile_kernels.py` on a copy of the package, and add the copy's kernel cache to the wheel."""

    def initialize(self, version, build_data):
        self._build_directory = tempfile.TemporaryDirectory()
        if version == "editable":
            return
        root, directory = Path(self.root), Path(self._build_directory.name)
        shutil.copytree(root / "frugalink", directory / "frugalink", ignore=shutil.ignore_patterns(".*", "__pycache__"))
        for script in ("scripts/wheel/compile_kernels.py", "benchmarks/synthetic_people.py"):
            shutil.copy(root / script, directory)
        (metadata_directory := directory / "frugalink.dist-info").mkdir()  # A job index records the package version.
        (metadata_directory / "METADATA").write_text(f"Name: frugalink\nVersion: {self.metadata.version}\n")
        (directory / CACHE_DIRECTORY).mkdir()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        if subprocess.run([sys.executable, "compile_kernels.py"], cwd=directory, env=environment).returncode:
            self.app.display_warning("compile_kernels.py failed, so some kernels will be compiled at run time.")
        build_data["force_include"][str(directory / CACHE_DIRECTORY)] = CACHE_DIRECTORY

    def finalize(self, version, build_data, artifact_path):
        self._build_directory.cleanup()
