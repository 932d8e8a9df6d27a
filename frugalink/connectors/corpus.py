"""Read a local corpus: JSON Lines (plain or gzipped), or a directory of these and of text, Markdown and HTML files."""

import gzip
import hashlib
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from frugalink.connectors.text import extract_page_text
from frugalink.errors import InputError
from frugalink.text_decoding import decode_text

JSON_LINES_EXTENSIONS = (".jsonl", ".jsonl.gz", ".ndjson", ".ndjson.gz")
HTML_EXTENSIONS = (".html", ".htm")
EXTENSIONS = (*JSON_LINES_EXTENSIONS, *HTML_EXTENSIONS, ".txt", ".md", ".markdown")


class Document(NamedTuple):
    title: str
    url: str
    text: str


class Corpus:
    """The documents in the file or directory `path`. Hidden files and directories are skipped."""

    def __init__(self, path: Path) -> None:
        if path.is_dir():
            paths = (file for file in path.rglob("*") if file.name.lower().endswith(EXTENSIONS) and file.is_file())
            files = {file.relative_to(path).as_posix(): file for file in paths}
            self._files = {name: files[name] for name in sorted(files) if "/." not in f"/{name}"}
        elif path.is_file():
            self._files = {"": path}  # The empty name keeps the digest independent of the file name.
        else:
            raise InputError(f"The corpus path {path} is not a file or directory.")
        if not self._files:
            raise InputError(f"The corpus directory {path} has no file with an extension in {', '.join(EXTENSIONS)}.")

    def compute_digest(self) -> str:
        """Return a hash of the files' relative names and contents, which is independent of the corpus's location."""
        digest = hashlib.sha256()
        for name, file in self._files.items():
            try:
                with file.open("rb") as stream:
                    digest.update(ascii(name).encode() + hashlib.file_digest(stream, "sha256").digest())
            except OSError as error:
                raise InputError(f"{file} cannot be read: {error.strerror}.") from None
        return digest.hexdigest()[:16]

    def __iter__(self) -> Iterator[Document]:
        for name, file in self._files.items():
            lowercase_name = file.name.lower()
            try:
                if lowercase_name.endswith(JSON_LINES_EXTENSIONS) or not lowercase_name.endswith(EXTENSIONS):
                    yield from _read_json_lines(file, name)
                elif lowercase_name.endswith(HTML_EXTENSIONS):
                    yield Document(file.stem, name, extract_page_text(file.read_bytes()))
                else:
                    yield Document(file.stem, name, decode_text(str(file), file.read_bytes()))
            except (OSError, EOFError, zlib.error) as error:
                raise InputError(f"{file} cannot be read: {error}.") from None


def _read_json_lines(file: Path, name: str) -> Iterator[Document]:
    open_file = gzip.open if file.suffix.lower() == ".gz" else open
    with open_file(file, "rt", encoding="utf-8-sig", errors="replace") as lines:
        for line_number, line in enumerate(lines, 1):
            if line.isspace():
                continue
            try:
                fields = json.loads(line)
                title, text = fields.get("title") or "", fields["text"] or ""
                url = fields.get("url") or f"{name}#{fields.get('id', line_number)}"
            except ValueError, KeyError, AttributeError:
                raise InputError(f'{file}, line {line_number}: expected a JSON object with a "text" key.') from None
            yield Document(str(title), str(url), str(text))
