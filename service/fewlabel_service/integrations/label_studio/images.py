"""Downloading a task's image from the configured Label Studio, and from nowhere else.

A task only chooses a file. The address is rebuilt from the setting, one of Label Studio's two
file routes and that file's name, so the token cannot be sent to another host or to another route.
"""

import ssl
import time
from contextlib import ExitStack
from functools import cached_property
from urllib.parse import quote, unquote, urlsplit

import httpx

from fewlabel_models.errors import InvalidInput, TooLarge, Unavailable
from fewlabel_service.settings import ServiceSettings
from fewlabel_store.files.annotations import queried_file

_UPLOADS, _LOCAL_FILES = "/data/upload/", "/data/local-files/"


class Images(ExitStack):
    """Serves one request, as a context manager. It connects only when asked for an image."""

    def __init__(self, settings: ServiceSettings) -> None:
        super().__init__()
        self._settings = settings
        self._authorization: dict[str, str] | None = None

    def fetch(self, address: str) -> bytes:
        if self._settings.label_studio_url is None:
            raise InvalidInput(
                "Label Studio's images cannot be fetched. Set FEWLABEL_LABEL_STUDIO_URL and "
                "FEWLABEL_LABEL_STUDIO_TOKEN."
            )
        route = file_route(address, str(self._settings.label_studio_url))
        try:
            status, content = self._download(route)
            if status == 401:  # An access token lasts five minutes.
                self._authorization = None
                status, content = self._download(route)
        except httpx.HTTPError as error:
            raise Unavailable(
                f"Label Studio did not send the image ({type(error).__name__}). Check "
                "FEWLABEL_LABEL_STUDIO_URL, or raise FEWLABEL_LABEL_STUDIO_SECONDS."
            ) from None
        if status == 401:
            raise _refused_token()
        if status != 200:
            raise InvalidInput(
                f"Label Studio answered {status} for the image, and redirects are not followed. "
                "Check that the token's user can open it."
            )
        return content

    @cached_property
    def _http(self) -> httpx.Client:
        client = httpx.Client(
            base_url=str(self._settings.label_studio_url),
            timeout=self._settings.label_studio_seconds,
            headers={"Accept-Encoding": "identity"},
            verify=ssl.create_default_context(),
            trust_env=False,
        )
        return self.enter_context(client)

    def _download(self, route: str) -> tuple[int, bytes]:
        if self._authorization is None:
            self._authorization = self._authorize()
        deadline = time.monotonic() + self._settings.label_studio_seconds
        content = bytearray()
        with self._http.stream("GET", route, headers=self._authorization) as reply:
            for chunk in reply.iter_raw():
                content += chunk
                if len(content) > self._settings.max_body_bytes:
                    raise TooLarge(
                        f"The image is over {self._settings.max_body_mb:g} MB. Shrink it, or "
                        "raise FEWLABEL_MAX_BODY_MB."
                    )
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("The whole download took too long.")
        return reply.status_code, bytes(content)

    def _authorize(self) -> dict[str, str]:
        """A legacy token is sent as it is. A personal one, a JWT, buys an access token first."""
        if self._settings.label_studio_token is None:
            return {}
        token = self._settings.label_studio_token.get_secret_value().strip()
        if "." not in token:
            return {"Authorization": f"Token {token}"}
        reply = self._http.post("/api/token/refresh/", json={"refresh": token})
        try:
            return {"Authorization": f"Bearer {reply.json()['access']}"}
        except (ValueError, KeyError, TypeError):
            raise _refused_token() from None


def file_route(address: str, base: str) -> str:
    """The route under `base` of the uploaded or local file that `address` names."""
    refusal = InvalidInput(
        "The task's image is not a file on the configured Label Studio, and no other address is "
        "fetched. Upload it to Label Studio, or serve it from its local storage."
    )
    try:
        given, home = urlsplit(address.strip()), urlsplit(base)
    except ValueError:
        raise refusal from None
    if (given.scheme, given.netloc.lower()) not in (("", ""), (home.scheme, home.netloc)):
        raise refusal
    path = "/" + unquote(given.path).removeprefix(home.path.rstrip("/") + "/").lstrip("/")
    if path == "/storage-data/uploaded/":
        path = "/" + queried_file(given.query)
    if path.startswith("/upload/"):
        path = "/data" + path
    if path.startswith(_UPLOADS):
        route, name = _UPLOADS, path.removeprefix(_UPLOADS)
    elif path.rstrip("/") + "/" == _LOCAL_FILES:
        route, name = _LOCAL_FILES + "?d=", queried_file(given.query)
    else:
        raise refusal
    if not name or ".." in name.replace("\\", "/").split("/"):
        raise refusal
    return route + quote(name)


def _refused_token() -> Unavailable:
    return Unavailable(
        "Label Studio refused the token. Set FEWLABEL_LABEL_STUDIO_TOKEN to a personal access "
        "token from its Account & Settings page."
    )
