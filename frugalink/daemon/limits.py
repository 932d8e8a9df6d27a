"""The daemon's resource limits. docs/http-api.md states the same values."""

MAX_UPLOAD_BYTES = 256 << 20  # All files of one request.
MAX_BODY_BYTES = 1 << 20  # Any other request.
MAX_CONCURRENT_UPLOADS = 32
MAX_JOB_RECORDS = 2_000_000
MAX_FILE_ROWS = 10_000_000  # Lines are counted before a file is parsed, so this bounds memory use.
MAX_ACTIVE_JOBS = 200  # Queued, running or waiting.
MAX_STORED_JOBS = 10_000
MAX_EVENT_STREAMS = 200
MAX_RECONCILE_BATCH_SIZE = 50
MAX_CONCURRENT_RECONCILE_BATCHES = 16
