"""The process that runs jobs. It is separate from the server so that computation never delays an HTTP response."""
