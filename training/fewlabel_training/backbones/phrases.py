"""Made-up names and queries, on which an image-and-text model's text side is checked."""

from itertools import cycle

from fewlabel_training.corpora.corpus import Corpus

_THINGS = (
    *("dog", "red bicycle", "crack in a wall", "invoice", "snowy mountain", "bowl of soup"),
    *("circuit board", "woman reading a book", "rusty pipe", "fishing boat", "wheat field"),
    *("pair of shoes", "street at night", "broken window", "sunflower", "hand on an X-ray"),
)
_TEXTS = [
    form.format(thing)
    for thing, form in zip(_THINGS, cycle(["{}", "a photo of a {}.", "a close view of a {}"]))
]

PHRASES = Corpus("text", len(_TEXTS), lambda places: [_TEXTS[at] for at in places], "phrases")
