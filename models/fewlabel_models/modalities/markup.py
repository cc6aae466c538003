"""The text that a reader sees in an HTML mail or page."""

import re

_TAGS = "html|head|body|style|script|div|p|span|a|b|i|strong|em|td|tr|table|li|ul|ol|h[1-6]|font"
_MARKUP = re.compile(rf"</(?:{_TAGS})\s*>|<br\s*/?>|<!doctype html", re.IGNORECASE)
_DOCUMENT = re.compile(r"\s*<|.*?<br\s*/?>", re.IGNORECASE | re.DOTALL)
_HIDDEN = (
    "head, style, script, template, [hidden], [style*='display:none'], [style*='display: none']"
)
_BLOCKS = "br, p, div, tr, td, th, li, h1, h2, h3, h4, h5, h6, blockquote, pre, hr"
_LONGEST = 2**21


def visible_text(text: str) -> str:
    """The text itself, unless it is markup. Prose that only mentions a tag is not."""
    if "<" not in text or not _MARKUP.search(text) or not _DOCUMENT.match(text):
        return text
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(text[:_LONGEST])
    for node in reversed(page.css(_HIDDEN)):
        node.decompose()
    for node in page.css(_BLOCKS):
        node.insert_before("\n")
        node.insert_after("\n")
    lines = (" ".join(line.split()) for line in page.text().splitlines())
    return "\n".join(filter(None, lines)) or text
