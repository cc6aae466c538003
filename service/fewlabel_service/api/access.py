"""Who may call what.

With no key, only this machine may, and no web page from elsewhere. With a key, anyone who has it.
"""

import base64
import hmac
import ipaddress
from functools import cache
from urllib.parse import unquote, urlsplit

from pydantic import SecretStr
from starlette.requests import HTTPConnection
from starlette.responses import Response

from fewlabel_service.api.errors import error_response, logger
from fewlabel_service.settings import ServiceSettings

PROBES = frozenset({"/livez", "/readyz", "/healthz"})
INFERENCE = frozenset(
    {"/predict", "/embed", "/search", "/model", "/metrics", "/v1/embeddings", "/schema.json"}
)
_LIMITED = "fewlabel.limited"
COOKIE = "fewlabel_key"


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def is_public(path: str) -> bool:
    """The probes and the page's static files."""
    return path in PROBES or path == "/" or path.startswith("/static/")


def refusal(request: HTTPConnection, settings: ServiceSettings) -> Response | None:
    if settings.api_key is None:
        return _refusal_without_key(request)
    path = request.scope["path"]
    if is_public(path):
        return None
    offered = _header_key(request)
    if offered is None and _same_origin(request):  # A browser adds the cookie to any request.
        offered = unquote(request.cookies.get(COOKIE, ""))
    full, limited = _matches(offered, settings.api_key), _matches(offered, settings.inference_key)
    if full or (limited and path in INFERENCE):
        request.scope[_LIMITED] = not full
        return None
    if path == "/label-studio/webhook":
        _warn_of_lost_annotations()
    if limited:
        message = "The inference key allows only predict, embed, search and metrics."
        return error_response(403, "forbidden", message)
    message = "This server needs its API key. Send `Authorization: Bearer KEY`."
    return error_response(401, "unauthorized", message)


def may_browse(request: HTTPConnection) -> bool:
    """The inference key is shown items only as the hits of a query."""
    return not request.scope.get(_LIMITED)


@cache
def _warn_of_lost_annotations() -> None:
    """Said once. Label Studio makes its webhook without the key, and hides the refusals."""
    logger.error(
        "Label Studio's webhook lacks the API key, so its annotations are not stored. In its "
        "project's Settings > Webhooks, add the header `Authorization: Bearer KEY`."
    )


def _refusal_without_key(request: HTTPConnection) -> Response | None:
    # `bentoml serve` listens on every address unless told otherwise, hence the check on the peer.
    if request.client is not None and not is_loopback(request.client.host):
        cause = "comes from another machine"
    elif not is_loopback(_hostname(request.headers.get("host", "localhost"))):
        cause = "names another Host"
    elif not _same_origin(request):
        cause = "comes from a web page of another origin"
    else:
        return None
    message = f"This request {cause}, and the server has no API key. Set FEWLABEL_API_KEY."
    return error_response(403, "forbidden", message)


def _hostname(authority: str) -> str:
    try:
        return "" if "@" in authority else urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""


def _same_origin(request: HTTPConnection) -> bool:
    origin = request.headers.get("origin")
    if origin is None or request.headers.get("sec-fetch-site") == "same-origin":
        return True
    return origin.partition("://")[2] == request.headers.get("host")


def _header_key(request: HTTPConnection) -> str | None:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip()
    if scheme.lower() == "basic":
        try:
            return base64.b64decode(credentials).decode().partition(":")[2]
        except ValueError:
            return ""
    return None


def _matches(offered: str | None, key: SecretStr | None) -> bool:
    if not offered or key is None:
        return False
    return hmac.compare_digest(offered.encode(), key.get_secret_value().encode())
