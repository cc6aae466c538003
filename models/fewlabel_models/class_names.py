"""Class names as starting knowledge."""


def name_phrase(name: str) -> str:
    """The text to embed for a class name."""
    return name.replace("_", " ").strip() or name
