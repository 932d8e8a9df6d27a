"""The stored format of a blocking index: a manifest, and the immutable files that it names.

Replacing the manifest commits a change, so a crash leaves either the old index or the new one.
"""

import fcntl
import inspect
import json
import os
import platform
import re
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any, BinaryIO
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from frugalink.engine.matcher.blocking_index import BlockingIndex
from frugalink.engine.matcher.index_segment import Arrays, IndexSegment
from frugalink.engine.matcher.model import Matcher
from frugalink.errors import InputError
from frugalink.records.datasets import Datasets
from frugalink.records.fields import check_fields
from frugalink.records.writer import write_atomically
from frugalink.source_digest import compute_source_digest

type Manifest = dict[str, Any]

FORMAT, VERSION, MANIFEST_NAME = "frugalink index", 1, "index.json"
KEY_PACKAGES = ("frugalink", "polars", "anyascii", "cleanco")  # They normalize or hash text.
_FILE_NAME_PATTERN = re.compile(r"[0-9a-f]{16}\.\w+\.(npy|arrow)")


class IndexDirectory:
    """Read and write only inside `lock`. Memory-mapped arrays stay valid after their files are replaced."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self._segment_files: WeakKeyDictionary[IndexSegment, dict[str, str]] = WeakKeyDictionary()

    def check_writable(self) -> None:
        """Raise `InputError` unless the path is an index, an empty directory, or a new name in a directory."""
        if not self.path.parent.is_dir():
            raise InputError(f"{self.path} cannot be written: the directory {self.path.parent} does not exist.")
        if (self.path / MANIFEST_NAME).exists():
            self.read_manifest()
        elif self.path.exists() and (
            not self.path.is_dir() or not all(_FILE_NAME_PATTERN.fullmatch(path.name) for path in self.path.iterdir())
        ):
            raise InputError(f"{self.path} exists and is not a frugalink index. Choose another name.")

    @contextmanager
    def lock(self, is_exclusive: bool, create: bool = False) -> Iterator[None]:
        """Exclude other writers and, if `is_exclusive`, readers. Convert file errors to `InputError`."""
        try:
            if create:
                self.path.mkdir(exist_ok=True)
            descriptor = os.open(self.path, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX if is_exclusive else fcntl.LOCK_SH)
                yield
            finally:
                os.close(descriptor)
        except OSError as error:
            raise InputError(f"The index {self.path} cannot be used: {error}.") from None

    def read_manifest(self) -> Manifest:
        try:
            manifest = json.loads((self.path / MANIFEST_NAME).read_bytes())
        except FileNotFoundError, NotADirectoryError, ValueError:
            manifest = None
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
            raise InputError(f"{self.path} is not a frugalink index: it has no valid {MANIFEST_NAME}.")
        if (version := manifest.get("version")) != VERSION:
            raise InputError(f"The index {self.path} has unsupported format version {version}. Upgrade frugalink.")
        return manifest

    def commit_manifest(self, manifest: Manifest) -> Manifest:
        """Replace the manifest, delete the files that it does not name, and return it as it was stored."""
        text = json.dumps({"format": FORMAT, "version": VERSION} | manifest)
        write_atomically(self.path / MANIFEST_NAME, text.encode())
        for path in self.path.iterdir():
            if _FILE_NAME_PATTERN.fullmatch(path.name) and path.name not in text:
                path.unlink()
        return json.loads(text)

    def write_index(self, index: BlockingIndex) -> Manifest:
        """Write the segments that are not stored yet, and return the manifest entries of `index`."""
        segments = index.merge_appended_segments().segments
        return {
            "key_version": get_key_version(),
            "initial_record_count": index.initial_record_count,
            "placeholders": [sorted(field.placeholders) for field in index.matcher.fields],
            "segments": [self._get_stored_files(s) or self.write_arrays(s.to_arrays()) for s in segments],
        }

    def read_index(self, manifest: Manifest, matcher: Matcher, datasets: Datasets) -> BlockingIndex | None:
        """Map the index into memory. Return None if other versions computed its keys, so that it must be rebuilt."""
        if manifest["key_version"] != get_key_version():
            return None
        fields = zip(check_fields(matcher.fields, datasets), manifest["placeholders"], strict=True)
        bound_fields = tuple(replace(field, placeholders=frozenset(values)) for field, values in fields)
        matcher = replace(matcher, settings=replace(matcher.settings, fields=bound_fields))
        segments = {IndexSegment.from_arrays(self.read_arrays(files)): files for files in manifest["segments"]}
        self._segment_files.update(segments)
        return BlockingIndex(matcher, datasets, manifest["initial_record_count"], tuple(segments))

    def write_arrays(self, arrays: Arrays) -> dict[str, str]:
        """Return the file name of each array."""
        return {
            name: self._write_file(f"{name}.npy", partial(np.save, arr=array, allow_pickle=False))
            for name, array in arrays.items()
        }

    def read_arrays(self, files: Mapping[str, str]) -> Arrays:
        load = partial(np.load, mmap_mode="r", allow_pickle=False)
        return {name: np.asarray(self._read_file(file_name, load)) for name, file_name in files.items()}

    def write_frame(self, name: str, frame: pl.DataFrame) -> str:
        """Return the file name."""
        return self._write_file(f"{name}.arrow", partial(frame.write_ipc, record_batch_size=len(frame) or 1))

    def read_frame(self, file_name: str) -> pl.DataFrame:
        return self._read_file(file_name, lambda path: pl.scan_ipc(path, glob=False).collect().rechunk())

    def _get_stored_files(self, segment: IndexSegment) -> dict[str, str] | None:
        files = self._segment_files.get(segment)
        return files if files and (self.path / files["header"]).exists() else None

    def _write_file(self, suffix: str, write: Callable[[BinaryIO], object]) -> str:
        with (self.path / (file_name := f"{secrets.token_hex(8)}.{suffix}")).open("xb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        return file_name

    def _read_file[Content](self, file_name: str, read: Callable[[Path], Content]) -> Content:
        try:
            if not _FILE_NAME_PATTERN.fullmatch(file_name):
                raise ValueError("invalid file name")
            return read(self.path / file_name)
        except (OSError, ValueError, EOFError, pl.exceptions.PolarsError) as error:
            raise InputError(f"The index {self.path} is corrupt: {file_name}: {error}. Create it again.") from None


@cache
def get_key_version() -> str:
    """Return everything besides the model and the records that the stored hashes depend on."""
    versions = (f"{package} {metadata.version(package)}" for package in KEY_PACKAGES)
    digest = b""
    with suppress(OSError):  # An application that is bundled without source files has only its version.
        digest = compute_source_digest(Path(inspect.getfile(BlockingIndex)))
    return ", ".join([digest.hex()[:16], platform.machine(), *versions])
