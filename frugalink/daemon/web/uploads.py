"""Receive datasets and options, as a multipart form whose files stream to disk or as one small JSON object."""

import asyncio
import json
import secrets
import shutil
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from aiohttp import BodyPartReader, web
from aiohttp.http import HttpProcessingError

from frugalink.daemon import limits
from frugalink.daemon.errors import ApiError
from frugalink.daemon.schemas import JsonObject, Upload
from frugalink.daemon.web.routing import CONFIG
from frugalink.errors import InputError
from frugalink.records import file_extensions

FORM = "multipart/form-data"
UPLOAD_SEMAPHORE = web.AppKey("upload_semaphore", asyncio.Semaphore)
CHUNK_BYTES, MAX_PARTS, READ_TIMEOUT_SECONDS = 1 << 18, 30, 60
type ParsedBody = tuple[dict[str, Upload], JsonObject]


@asynccontextmanager
async def receive_uploads(request: web.Request, file_keys: Collection[str]) -> AsyncIterator[ParsedBody]:
    """Yield the values under `file_keys` as temporary files, and the other values as options."""
    if request.app[UPLOAD_SEMAPHORE].locked():
        raise ApiError(429, f"The limit of {limits.MAX_CONCURRENT_UPLOADS} concurrent uploads is reached. Retry later.")
    _validate_upload_size(request.content_length or 0)
    directory = request.app[CONFIG].daemon_directory / "uploads" / secrets.token_hex(8)
    read_body = _read_form_body if request.content_type == FORM else _read_json_body
    async with request.app[UPLOAD_SEMAPHORE]:
        directory.mkdir(parents=True)
        try:
            try:
                parsed_body = await read_body(request, file_keys, directory)
            except InputError:
                raise
            except (ValueError, RecursionError, HttpProcessingError) as error:
                raise InputError(f"The body is neither a JSON object nor a multipart form: {error}") from None
            except TimeoutError:
                raise ApiError(408, f"The upload timed out: no data for {READ_TIMEOUT_SECONDS} seconds.") from None
            yield parsed_body
        finally:
            await asyncio.to_thread(shutil.rmtree, directory, ignore_errors=True)


async def _read_json_body(request: web.Request, file_keys: Collection[str], directory: Path) -> ParsedBody:
    options, uploads = _parse_json_object(await request.read()), {}
    for key in file_keys:
        if (content := options.pop(key, None)) is not None:
            if not isinstance(content, dict if key == "model" else list):
                raise InputError(f"`{key}` must be the content itself. The daemon opens no path and no URL.")
            uploads[key] = Upload(directory / f"{key}.json", "the model" if key == "model" else f"the {key} list")
            await asyncio.to_thread(uploads[key].path.write_text, json.dumps(content))
    return uploads, options


async def _read_form_body(request: web.Request, file_keys: Collection[str], directory: Path) -> ParsedBody:
    uploads: dict[str, Upload] = {}
    options: JsonObject = {}
    reader, byte_count = await request.multipart(), 0
    for _ in range(MAX_PARTS):
        part = await asyncio.wait_for(reader.next(), READ_TIMEOUT_SECONDS)
        if part is None:
            return uploads, options
        if not isinstance(part, BodyPartReader) or not part.name:
            raise InputError("Each part of the form must have a name.")
        if part.name not in file_keys:
            text = await asyncio.wait_for(part.text(), READ_TIMEOUT_SECONDS)
            options |= _parse_json_object(text) if part.name == "options" else {part.name: text}
            continue
        key = part.name
        if key in uploads:
            if key != "left":
                raise InputError(f"The form has more than one `{key}`.")
            key = f"left-{1 + sum(name.startswith('left') for name in uploads)}"
        upload = uploads[key] = _create_upload(key, part.filename, directory)
        with upload.path.open("wb") as file:
            while chunk := await asyncio.wait_for(part.read_chunk(CHUNK_BYTES), READ_TIMEOUT_SECONDS):
                _validate_upload_size(byte_count := byte_count + len(chunk))
                await asyncio.to_thread(file.write, chunk)
    raise InputError(f"A form must have fewer than {MAX_PARTS} parts.")


def _create_upload(part_name: str, filename: str | None, directory: Path) -> Upload:
    if filename is None:
        raise InputError(f"`{part_name}` must be an uploaded file. The daemon opens no path and no URL.")
    client_path = PurePosixPath(unquote(filename.encode(errors="replace").decode()))
    if client_path.suffix.lower() == ".gz":
        raise InputError(f"{client_path.name} is compressed. Decompress it first.")
    # Only the extension of the client's file name reaches the file system, and only a known one.
    extension = client_path.suffix.lower() if client_path.suffix.lower() in file_extensions.ALL else ""
    return Upload(directory / f"{part_name}{extension}", client_path.name[-120:] or part_name)


def _parse_json_object(text: str | bytes) -> JsonObject:
    if not isinstance(value := json.loads(text), dict):
        raise InputError("The options must be a JSON object.")
    return value


def _validate_upload_size(byte_count: int) -> None:
    if byte_count > limits.MAX_UPLOAD_BYTES:
        raise ApiError(413, f"The files of one request may total at most {limits.MAX_UPLOAD_BYTES >> 20} MiB.")
