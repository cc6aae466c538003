import io

import numpy as np
import pytest
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.image import ImageSpec
from fewlabel_models.modalities.preprocessing import Preprocessor
from fewlabel_models.modalities.text import TextSpec
from fewlabel_models.modalities.vector import VectorSpec


def for_texts(**settings):
    words = ["?", "<", ">", "a", "b", "query"]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing(
        single="< $A >", special_tokens=[("<", 1), (">", 2)]
    )
    tokenizer.enable_padding(length=20)
    return Preprocessor(TextSpec(max_tokens=6, **settings), tokenizer)


def saved(image, format="PNG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("words", "truncated"), [(3, False), (4, False), (5, True), (12, True), (500_000, True)]
)
def test_a_text_keeps_its_first_tokens_and_its_end_mark_unpadded(words, truncated):
    prepared = for_texts()("b" + " a" * (words - 1))
    expected = [1, 4, *[3] * (min(words, 4) - 1), 2]
    assert prepared.tensor.tolist() == [expected]
    assert (prepared.truncated, prepared.tokens) == (truncated, len(expected))


def test_words_beyond_the_characters_read_count_as_truncated():
    assert for_texts()("a" + " " * 1000 + "b").truncated
    assert not for_texts()(" " * 1000 + "a b" + " " * 1000).truncated


def test_the_prefix_and_lower_casing_are_applied():
    assert for_texts(prefix="query ", lowercase=True)("A B").tensor.tolist() == [[1, 5, 3, 4, 2]]


@pytest.mark.parametrize(
    ("input", "message"),
    [("", "empty"), (" \n　", "empty"), ("a \ud83d", "surrogate"), (b"a", "Got an image")],
)
def test_an_unusable_text_is_refused(input, message):
    with pytest.raises(InvalidInput, match=message):
        for_texts()(input)


@pytest.mark.parametrize("seed", range(5))
def test_resizing_only_the_crop_equals_resizing_and_then_cropping(seed):
    rng = np.random.default_rng(seed)
    height, width = sorted(rng.integers(20, 300, size=2))
    image = Image.fromarray(rng.integers(256, size=(height, width, 3), dtype=np.uint8))
    wide = 36 * width // height
    whole = np.array(image.resize((wide, 36), Image.Resampling.BICUBIC))
    expected = whole[2:34, (wide - 32) // 2 :][:, :32].transpose(2, 0, 1)
    spec = ImageSpec(height=32, width=32, resize=36, resample="bicubic")
    np.testing.assert_allclose(spec.pixels(saved(image)), expected, atol=1)


@pytest.mark.parametrize("size", [(1, 1), (4000, 3), (1, 60_000)])
def test_placeholders_and_strips_are_normalised_like_any_image(size):
    spec = ImageSpec(height=224, width=224, resize=256, mean=(0, 0.5, 1), std=(1, 0.5, 0.25))
    tensor = Preprocessor(spec)(saved(Image.new("RGB", size, (255, 0, 51)))).tensor
    assert (tensor.shape, tensor.dtype) == ((1, 3, 224, 224), np.float32)
    np.testing.assert_allclose(tensor[0].T, np.broadcast_to([1, -1, -3.2], (224, 224, 3)), 1e-5)


def test_one_channel_at_the_native_size_is_the_image_itself():
    grey = np.arange(35, dtype=np.uint8).reshape(5, 7)
    pixels = ImageSpec(height=5, width=7, channels=1).pixels(saved(Image.fromarray(grey)))
    np.testing.assert_array_equal(pixels, grey[None])


@pytest.mark.parametrize("period", [2, 3, 5, 9])
def test_fine_stripes_survive_draft_decoding_without_aliasing(period):
    stripes = np.tile((np.arange(1600) % period == 0).astype(np.uint8) * 255, (900, 1))
    jpeg = saved(Image.fromarray(stripes), "JPEG", quality=95)
    spec = ImageSpec(height=112, width=112, resize=128, resample="bicubic")
    full = spec.pixels(saved(Image.open(io.BytesIO(jpeg)), "BMP"))
    assert np.abs(spec.pixels(jpeg).astype(int) - full).mean() < 8


@pytest.mark.parametrize(
    ("vector", "message"),
    [([1, 2], "Got 2 numbers.*3"), ([1, 2, np.nan], "finite"), ([1, 2, 1e300], "finite")],
)
def test_an_unusable_vector_is_refused(vector, message):
    with pytest.raises(InvalidInput, match=message):
        Preprocessor(VectorSpec(dimensions=3))(np.array(vector))


@pytest.mark.parametrize("prefix", ["", "query "])
@pytest.mark.parametrize("count", range(1, 20))
def test_a_long_text_is_read_whole_in_even_windows_that_each_have_the_frame(prefix, count):
    words = np.random.default_rng(count).choice(["a", "b"], count)
    prepared = for_texts(windows=4, prefix=prefix)(" ".join(words))
    opening, windows = [1, 5] if prefix else [1], [each[0].tolist() for each in prepared.windows]
    assert all(each[: len(opening)] == opening and each[-1] == 2 for each in windows)
    room, sizes = 5 - len(opening), list(map(len, windows))
    read = [token for each in windows for token in each[len(opening) : -1]]
    assert read == [{"a": 3, "b": 4}[word] for word in words[: 4 * room]]
    assert (len(windows), prepared.truncated) == (min(4, -(-count // room)), count > 4 * room)
    assert (prepared.tokens, max(sizes) - min(sizes) <= 1) == (sum(sizes), True)
