"""Token, key and origin checks.

The token is sent in a header and never in a cookie, so browsers do not attach it to cross-site requests.
"""

import hmac
import secrets
from pathlib import Path

from aiohttp import web

from frugalink.daemon.errors import ApiError
from frugalink.daemon.web.routing import TOKEN
from frugalink.records.writer import write_atomically

SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
# The reconciliation protocol requires CORS. That endpoint is protected by the key in its URL.
CORS_HEADERS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Content-Type",
}


def load_token(path: Path) -> str:
    """Return the token in `path`. Generate it if the file is missing or empty."""
    if not path.exists() or not path.read_text().strip():
        path.touch(0o600)
        write_atomically(path, secrets.token_urlsafe(32).encode())
    return path.read_text().strip()


def derive_reconciliation_key(request: web.Request) -> str:
    """Return a key for one job's reconciliation endpoint only, since clients save it in projects that get shared."""
    job_id = request.match_info["id"].encode(errors="replace")
    return hmac.digest(request.app[TOKEN].encode(), job_id, "sha256").hex()[:32]


def authorize_request(request: web.Request, access: str) -> None:
    """Raise `ApiError` unless `request` has the credential that `access` ("token", "key" or "public") requires."""
    if access == "key":
        if not _matches_secret(request.match_info["key"], derive_reconciliation_key(request)):
            raise ApiError(401, "The key in this URL is invalid.")
    elif access == "token":
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not _matches_secret(token.strip(), request.app[TOKEN]):
            raise ApiError(401, "Send the token that `frugalink serve` printed, as `Authorization: Bearer TOKEN`.")
        origin = request.headers.get("Origin")
        if origin is not None and origin.partition("://")[2] != request.host:
            raise ApiError(403, "Cross-origin requests are not allowed: the Origin header must match Host.")


def _matches_secret(credential: str, secret: str) -> bool:
    return hmac.compare_digest(credential.encode(errors="replace"), secret.encode())
