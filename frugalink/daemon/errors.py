"""Errors that carry an HTTP status."""

from frugalink.errors import FrugalinkError


class ApiError(FrugalinkError):
    """The daemon rejected a request or could not complete it.

    Args:
        status: The HTTP status code.
        message: The `error` value of the response body.
    """

    def __init__(self, status: int, message: str) -> None:
        super().__init__(status, message)  # Pickle rebuilds an exception from these arguments.
        self.status, self.message = status, message

    def __str__(self) -> str:
        return self.message


class WorkerDiedError(ApiError):
    """The worker process exited while it was computing the jobs `busy_job_ids`."""

    def __init__(self, busy_job_ids: set[str]) -> None:
        super().__init__(503, "The worker process died, possibly out of memory. See the log.")
        self.busy_job_ids = busy_job_ids
