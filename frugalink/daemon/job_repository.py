"""Load and save job.json. A job's directory is valid only once it contains that file."""

import asyncio
import json
import logging
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from frugalink.daemon.schemas import FORMAT_VERSION, Job
from frugalink.errors import InputError, StoreError
from frugalink.records.writer import write_atomically

logger = logging.getLogger("frugalink")
JOB_FILE_NAME = "job.json"


class JobRepository:
    def __init__(self, jobs_directory: Path) -> None:
        self._jobs_directory = jobs_directory
        self._write_executor = ThreadPoolExecutor(1)  # A single thread keeps writes in call order.

    def load_jobs(self) -> list[Job]:
        """Return all stored jobs, oldest first."""
        jobs = []
        for directory in self._jobs_directory.glob("*/"):
            try:
                stored = json.loads((directory / JOB_FILE_NAME).read_bytes())
                if (version := stored["version"]) != FORMAT_VERSION:
                    raise StoreError(f"{directory} has unsupported format version {version}. Upgrade frugalink.")
                jobs.append(Job.model_validate(stored))
            except FileNotFoundError:  # The daemon was killed after the upload and before it saved the job.
                shutil.rmtree(directory)
            except ValueError, KeyError, TypeError:
                logger.error("%s is corrupt, so the job is skipped.", directory / JOB_FILE_NAME)
        return sorted(jobs, key=lambda job: job.created_at)

    async def save_job(self, job: Job) -> None:
        path, data = self._jobs_directory / job.id / JOB_FILE_NAME, job.model_dump_json().encode()
        try:
            await asyncio.shield(asyncio.wrap_future(self._write_executor.submit(write_atomically, path, data)))
        except InputError as error:
            raise StoreError(str(error)) from None

    async def delete_job(self, job: Job) -> None:
        directory = self._jobs_directory / job.id
        await asyncio.wrap_future(self._write_executor.submit((directory / JOB_FILE_NAME).unlink, missing_ok=True))
        await asyncio.to_thread(shutil.rmtree, directory, ignore_errors=True)
