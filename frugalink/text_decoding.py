"""Decode a text file whose encoding is not declared."""

lazy import chardet

from frugalink.errors import InputError


class BinaryFileError(InputError):
    """A file that should be text has a known binary format."""


def decode_text(source: str, data: bytes) -> str:
    """Return the text of `data`, the content of the file `source`.

    Raises:
        InputError: If `data` is not text.
    """
    return _decode_bytes(source, data, _detect_encoding(source, data))


def convert_to_utf8(source: str, data: bytes) -> bytes:
    """Return the result of `decode_text` in UTF-8. ASCII, a subset of UTF-8, is not copied."""
    encoding = _detect_encoding(source, data)
    return data if encoding == "ascii" else _decode_bytes(source, data, encoding).encode()


def _detect_encoding(source: str, data: bytes) -> str:
    detection = chardet.detect(data, max_bytes=max(len(data), 1), exclude_encodings=("hz", "utf-7"))
    if detection["encoding"] is None and detection["mime_type"] not in (None, "application/octet-stream"):
        raise BinaryFileError(f"{source} is not text: its type is {detection['mime_type']}.")
    return detection["encoding"] or "utf-8"


def _decode_bytes(source: str, data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{source}, line {line}: not text in a known encoding. Save it as UTF-8.") from None
