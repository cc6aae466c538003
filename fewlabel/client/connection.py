"""One request to a server: when it may be sent again, and what its failure raises."""

import random
import time
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from itertools import count
from typing import Any

import httpx
import orjson

from fewlabel_models import errors
from fewlabel_models.addresses import is_loopback
from fewlabel_models.errors import FewlabelError, InvalidInput, Unavailable

_TYPES: dict[int, type[FewlabelError]] = {
    400: InvalidInput,
    404: errors.NotFound,
    409: errors.Conflict,
    413: errors.TooLarge,
    422: InvalidInput,
    **dict.fromkeys((429, 502, 503, 504), Unavailable),
}
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_TURNED_AWAY = 429  # The server says this before it looks at a request.
_FIRST_WAIT, _LONGEST_WAIT = 0.5, 60.0
_CONNECT_SECONDS = 10


class Connection:
    def __init__(
        self,
        url: str,
        api_key: str | None,
        timeout: float,
        retries: int,
        transport: httpx.BaseTransport | None,
    ) -> None:
        if not url.startswith(("http://", "https://")):
            raise InvalidInput(f"{url!r} is not a server's address. Start it with http://.")
        headers = httpx.Headers({"Content-Type": "application/json"}, encoding="utf-8")
        if api_key:
            headers["Authorization"] = f"Bearer {api_key.strip()}"
        self._retries = retries
        if transport is None and is_loopback(httpx.URL(url).host):
            transport = httpx.HTTPTransport()  # This keeps the environment's proxies out.
        self._http = httpx.Client(
            base_url=url,
            headers=headers,
            timeout=httpx.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS)),
            transport=transport,
        )

    def get(self, route: str, **query: Any) -> bytes:
        return self._send(self._http.build_request("GET", route, params=query), repeatable=True)

    def get_json(self, route: str, **query: Any) -> Any:
        return orjson.loads(self.get(route, **query))

    def post(self, route: str, body: dict[str, Any], *, repeatable: bool = True) -> Any:
        """Fields that are None are left out. `repeatable` says that twice does what once does."""
        content = to_json({name: value for name, value in body.items() if value is not None})
        request = self._http.build_request("POST", route, content=content)
        return orjson.loads(self._send(request, repeatable=repeatable))

    def close(self) -> None:
        self._http.close()

    def _send(self, request: httpx.Request, *, repeatable: bool) -> bytes:
        attempts = count()
        while True:
            attempt, asked = next(attempts), 0.0
            try:
                reply = self._http.send(request)
            except httpx.TransportError as cause:
                untouched = isinstance(cause, _NEVER_SENT)
                error: FewlabelError = Unavailable(
                    f"No reply from {request.url.netloc.decode()} ({type(cause).__name__}). "
                    "Check that the server is running there."
                )
                error.__cause__ = cause
            else:
                if reply.is_success:
                    return reply.content
                error, asked = _error(reply), _retry_after(reply)
                untouched = reply.status_code == _TURNED_AWAY
            if not isinstance(error, Unavailable):
                raise error
            if not (repeatable or untouched):
                error.add_note(f"{request.url.path} may have been carried out, so was not retried.")
                raise error
            if attempt >= self._retries or asked > _LONGEST_WAIT:
                raise error
            backoff = min(_FIRST_WAIT * 2**attempt, _LONGEST_WAIT)
            time.sleep(max(asked, backoff) * random.uniform(1, 1.25))


def to_json(value: object) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)
    except TypeError as error:
        raise InvalidInput(f"This cannot be sent as JSON: {error}.") from None


def _error(reply: httpx.Response) -> FewlabelError:
    try:
        detail = reply.json()["error"]
        code, message = detail["code"], detail["message"]
    except (ValueError, KeyError, TypeError):  # A proxy's own page.
        code = "http_error"
        message = f"{reply.url.path} answered {reply.status_code}: {reply.text!r:.200}"
    error = _TYPES.get(reply.status_code, FewlabelError)(message)
    error.status, error.code = reply.status_code, code
    return error


def _retry_after(reply: httpx.Response) -> float:
    """The seconds that the header asks for, as a number or as a date; else 0."""
    header = reply.headers.get("retry-after", "")
    if header.isdecimal():
        return float(header)
    with suppress(ValueError, TypeError):
        return (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
    return 0
