"""One request to a server that speaks OpenAI's chat completions.

The `openai` library retries 408, 409, 429, 5xx, timeouts and lost connections. It backs off, and
waits as long as `Retry-After` says, up to two minutes.
"""

import os
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

from fewlabel_models.addresses import is_loopback
from fewlabel_models.errors import Conflict, FewlabelError, InvalidInput, Unavailable

try:
    import openai
except ImportError:
    raise Conflict(
        'A teacher needs the openai library. In the fewlabel folder, run: pip install ".[teach]"'
    ) from None

_BAD_REQUEST = (400, 413, 422)


class Refused(InvalidInput):
    """The server will not take this request, though it may take others."""


@dataclass(frozen=True)
class Reply:
    """`text` is empty if the model refused."""

    text: str
    tokens: int


class Chat:
    """Safe to share between threads."""

    def __init__(
        self, url: str, model: str, key_variable: str, *, timeout: float = 120, retries: int = 5
    ) -> None:
        if not url.startswith(("http://", "https://")):
            raise InvalidInput(f"{url!r} is not a server's address. Start it with http://.")
        url = url.rstrip("/").removesuffix("/chat/completions")
        self._model, self._variable, self._plain = model, key_variable, False
        self._key = os.environ.get(key_variable, "").strip()
        self._client = openai.OpenAI(
            base_url=url if urlsplit(url).path else f"{url}/v1",
            api_key=self._key or "none",  # The library demands one, and local servers ignore it.
            timeout=timeout,
            max_retries=retries,
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False, trust_env=not is_loopback(urlsplit(url).hostname or "")
            ),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def ask(self, messages: list[Any], schema: dict[str, Any]) -> Reply:
        """A server that refuses the reply's `schema` or a temperature is asked without them."""
        if self._plain:
            return self._send(messages)
        shape = {"name": "answer", "strict": True, "schema": schema}
        try:
            held = {"type": "json_schema", "json_schema": shape}
            return self._send(messages, temperature=0, response_format=held)
        except Refused:
            reply = self._send(messages)
            self._plain = True
            return reply

    def _send(self, messages: list[Any], **options: Any) -> Reply:
        try:
            done = self._client.chat.completions.create(
                model=self._model, messages=messages, **options
            )
            message, usage = done.choices[0].message, done.usage
            text = "" if message.refusal else message.content
            return Reply(text if isinstance(text, str) else "", (usage and usage.total_tokens) or 0)
        except openai.APIStatusError as error:
            raise self._failure(error) from None
        except openai.APITimeoutError:
            raise Unavailable("The teacher did not reply in time. Raise --timeout.") from None
        except openai.APIConnectionError:
            raise Unavailable("The teacher cannot be reached. Check --url.") from None
        except (openai.OpenAIError, ValueError, AttributeError, LookupError, TypeError):
            raise Unavailable("The teacher's reply is no chat completion. Check --url.") from None

    def _failure(self, error: "openai.APIStatusError") -> FewlabelError:
        status, said = error.status_code, error.message
        if status in (401, 403):  # Such a reply may quote a part of the key.
            return FewlabelError(f"The teacher refused the key ({status}). Set {self._variable}.")
        said = said.replace(self._key, "KEY") if self._key else said
        said = f"The teacher answered {status}: {said:.300}"
        if status in _BAD_REQUEST:
            return Refused(said)
        if status in (408, 409, 429) or status >= 500:
            return Unavailable(said)
        return FewlabelError(f"{said} Check --url and --model.")
