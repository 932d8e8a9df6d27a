"""The public Python API: a front end to `engine.job.LinkageJob`."""
