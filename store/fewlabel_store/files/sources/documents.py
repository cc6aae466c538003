"""A file that is one text: plain, a web page or a mail."""

import email
import email.policy
from pathlib import Path

from fewlabel_models.errors import InvalidInput, TooLarge
from fewlabel_models.modalities.inputs import checked_text
from fewlabel_models.modalities.markup import visible_text
from fewlabel_store.files.sources.decoding import text_file

SUFFIXES = (".txt", ".md", ".html", ".htm", ".eml")
_MAX_BYTES = 32 << 20


def read_document(path: Path, encoding: str | None) -> str:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise TooLarge(f"The file is over {_MAX_BYTES >> 20} MB, the limit for one text.")
        if path.suffix.lower() == ".eml":
            text = _mail(path)
        else:
            with text_file(path, encoding).open(newline=None) as file:
                text = file.read()
    except (OSError, LookupError, ValueError) as error:
        raise InvalidInput(f"Cannot read the file: {error}.") from None
    if not text.strip():
        raise InvalidInput("The text is blank.")
    return checked_text(text.strip())


def _mail(path: Path) -> str:
    """Its subject and its body, without attachments."""
    message = email.message_from_bytes(path.read_bytes(), policy=email.policy.default)
    body = message.get_body(("plain", "html"))
    return f"{message.get('subject', '')}\n{visible_text(body.get_content()) if body else ''}"
