"""The words that tell one group of texts from the others."""

import re
from collections import Counter
from collections.abc import Sequence
from math import log

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, kana and Han are read in pairs.
_WORD = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|([^\W\d_{_UNSPACED}]{{2,}})")
_READ = 2000  # Characters of each text.


def telling_words(groups: Sequence[Sequence[str]], count: int) -> list[list[str]]:
    """By each word's term of the divergence between the group and all texts, in any language."""
    having = [Counter(word for text in texts for word in _words(text)) for texts in groups]
    overall: Counter[str] = Counter()
    for each in having:
        overall.update(each)
    total = sum(map(len, groups))

    def best(own: Counter[str], size: int) -> list[str]:
        lifts = {word: (n / size) / (overall[word] / total) for word, n in own.items()}
        ranked = sorted(own, key=lambda word: (-own[word] * log(lifts[word]), -own[word], word))
        return ranked[:count]

    return [best(own, len(texts)) for own, texts in zip(having, groups, strict=True)]


def _words(text: str) -> set[str]:
    return {pair or word for pair, word in _WORD.findall(text[:_READ].casefold())}
