"""Every error that frugalink raises on purpose. Each message names the cause.

FrugalinkError
    InputError      a file, model or option is invalid
    ProviderError   a provider is unusable, for example because it rejected the API key
    StoreError      the store is full, corrupt or of an unsupported format version
"""


class FrugalinkError(Exception):
    """Base class. The command prints its message without a traceback."""


class InputError(FrugalinkError, ValueError):
    """A file, model or option is invalid."""


class ProviderError(FrugalinkError):
    """A provider is unusable, so a retry would only waste the budget."""


class StoreError(FrugalinkError):
    """The store cannot be read or written."""
