"""Made-up inputs for an encoder, with which its graph is traced, measured and checked."""

import numpy as np

from fewlabel_models.modalities.preprocessing import ImageSpec, Preprocessor, VectorSpec


def probes(preprocessor: Preprocessor) -> list[np.ndarray]:
    """Made-up tensors: one to trace with, then others, for texts the shortest and the longest."""
    spec = preprocessor.spec
    rng = np.random.default_rng(0)
    if isinstance(spec, ImageSpec):
        shape = (2, 1, spec.channels, spec.height, spec.width)
        return list(spec.normalize(rng.integers(256, size=shape)))
    if isinstance(spec, VectorSpec):
        return list(rng.standard_normal((2, 1, spec.dimensions), dtype=np.float32))
    tokenizer = preprocessor.tokenizer
    assert tokenizer is not None
    ids = rng.integers(tokenizer.get_vocab_size(with_added_tokens=False), size=(1, spec.max_tokens))
    marked = tokenizer.encode("a")
    for end in (0, -1):
        if len(marked) and marked.special_tokens_mask[end]:
            ids[0, end] = marked.ids[end]
    shortest = 1 + (len(tokenizer.encode(spec.prefix)) if spec.prefix else 0)
    return [ids[:, : shortest + 6], ids[:, :shortest], ids]


def range_probes(preprocessor: Preprocessor) -> list[np.ndarray]:
    """Made-up texts of many lengths. The largest activations belong to the model, not to a pool."""
    longest = probes(preprocessor)[-1][0]
    rng = np.random.default_rng(0)
    lengths = [length for length in (0, 1, 2, 4, 8, 16, 32, 64) for _ in range(2)]
    middles = (rng.permutation(longest[1:-1])[:length] for length in lengths)
    return [np.r_[longest[0], middle, longest[-1]][None] for middle in middles] + [longest[None]]
