"""Who may call what.

With no key, only this machine may, and no web page from elsewhere. With a key, anyone who has it.
"""

import base64
import hmac
from functools import cache
from urllib.parse import urlsplit

from pydantic import SecretStr
from starlette.requests import HTTPConnection
from starlette.responses import Response

from fewlabel_models.addresses import is_loopback
from fewlabel_service.api.errors import error_response, logger
from fewlabel_service.runtime import Runtime
from fewlabel_service.settings import ServiceSettings

PROBES = frozenset({"/livez", "/readyz", "/healthz"})
INFERENCE = frozenset(
    {
        "/predict",
        "/embed",
        "/search",
        "/model",
        "/metrics",
        "/v1/embeddings",
        "/v1/models",
        "/schema.json",
    }
)
_LIMITED = "fewlabel.limited"
_PROJECT_HEADER = "x-fewlabel-project"
_COOKIE = "fewlabel_"
_PROXY_HEADERS = (
    "forwarded",
    "via",
    "x-real-ip",
    *(f"x-forwarded-{n}" for n in ("for", "host", "proto")),
)


def is_public(path: str) -> bool:
    """The probes, and what the page needs before it has a key."""
    return path in PROBES or path in ("/", "/sign-in") or path.startswith("/static/")


def refusal(request: HTTPConnection, runtime: Runtime) -> Response | None:
    settings, path = runtime.settings, request.scope["path"]
    if settings.api_key is None:
        return _refusal_without_key(request)
    if is_public(path):
        return None
    offered = _header_key(request)  # It may be a proxy's own login instead.
    full, limited = _matches(offered, settings.api_key), _matches(offered, settings.inference_key)
    full = full or (not limited and _is_signed_in(request, runtime))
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


def is_key(offered: str, settings: ServiceSettings) -> bool:
    return _matches(offered, settings.api_key)


def cookie_of(runtime: Runtime) -> tuple[str, str]:
    """Its name and value. Browsers send a cookie to every port, so both are the project's."""
    key = runtime.settings.api_key.get_secret_value() if runtime.settings.api_key else ""
    token = hmac.new(key.encode(), runtime.identity.encode(), "sha256").hexdigest()
    return f"{_COOKIE}{runtime.identity}", token


def _is_signed_in(request: HTTPConnection, runtime: Runtime) -> bool:
    """A browser adds the cookie to any request, so it counts only from our own page."""
    # A proxy may hide the origin's Host, but no other site can make a browser send our header.
    own = _PROJECT_HEADER in request.headers or _same_origin(request)
    if _COOKIE not in request.headers.get("cookie", "") or not own:
        return False
    name, token = cookie_of(runtime)
    return _matches(request.cookies.get(name), SecretStr(token))


def is_for_another_project(request: HTTPConnection, runtime: Runtime) -> bool:
    """The page names its project in each call."""
    meant = request.headers.get(_PROJECT_HEADER)
    return meant is not None and meant != runtime.identity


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
    elif _is_proxied(request) and request.scope["path"] not in PROBES:
        cause = "came through a proxy"
    elif not _same_origin(request):
        cause = "comes from a web page of another origin"
    else:
        return None
    message = f"This request {cause}, and the server has no API key. Set FEWLABEL_API_KEY."
    return error_response(403, "forbidden", message)


def _is_proxied(request: HTTPConnection) -> bool:
    """By default nginx sends a local Host and no header of its own, but it speaks HTTP/1.0."""
    old = request.scope.get("http_version") == "1.0"
    return old or any(name in request.headers for name in _PROXY_HEADERS)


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
