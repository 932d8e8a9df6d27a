"""The daemon: `web` serves HTTP, `job_manager` holds job state, and a `worker` process runs the jobs."""
