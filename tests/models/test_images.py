import io

import numpy as np
import pytest
from PIL import ExifTags, Image

from fewlabel_models.errors import InvalidInput, TooLarge
from fewlabel_models.modalities import image_files
from fewlabel_models.modalities.image_files import decode_image

NOISE = np.random.default_rng(0).integers(256, size=(24, 40, 3), dtype=np.uint8)


def saved(image, format="PNG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def decoded(image, format="PNG", **options):
    return np.array(decode_image(saved(image, format, **options)))


@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, 1), (8, 3)])
def test_a_turned_copy_comes_out_upright(format, orientation, turns):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = Image.fromarray(np.rot90(NOISE, turns))
    np.testing.assert_array_equal(decoded(stored, format, exif=exif, lossless=True), NOISE)


@pytest.mark.parametrize("format", ["JPEG", "HEIF", "AVIF"])
def test_a_turned_photo_is_turned_back_exactly_once(format):
    upright = np.zeros((64, 96, 3), dtype=np.uint8)
    upright[:32, :48] = 255
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    pixels = decoded(Image.fromarray(np.rot90(upright)), format, exif=exif.tobytes())
    assert np.abs(pixels.astype(int) - upright).mean() < 5


def test_broken_exif_does_not_cost_the_picture():
    pixels = decoded(Image.fromarray(NOISE), exif=b"Exif\0\0not a TIFF header")
    np.testing.assert_array_equal(pixels, NOISE)


@pytest.mark.parametrize(
    ("format", "deepen"),
    [
        ("PNG", lambda grey: grey.astype(np.uint16) * 257),
        ("TIFF", lambda grey: grey.astype(np.uint16) * 257),
        ("TIFF", lambda grey: grey.astype(np.float32) / 255),
    ],
)
def test_a_deep_grey_image_equals_its_eight_bit_twin(format, deepen):
    grey = NOISE[..., 0] // 2
    deep = decoded(Image.fromarray(deepen(grey)), format)
    np.testing.assert_array_equal(deep, decoded(Image.fromarray(grey)))


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_a_black_shape_on_a_transparent_ground_lies_on_white(mode):
    shape = Image.new(mode, (4, 4))
    shape.putpixel((1, 2), {"RGBA": (0, 0, 0, 255), "LA": (0, 255), "P": 1}[mode])
    if mode == "P":
        shape.putpalette([0] * 6)
        shape.info["transparency"] = 0
    expected = np.full((4, 4, 3), 255)
    expected[2, 1] = 0
    np.testing.assert_array_equal(decoded(shape), expected)


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGBA", "CMYK"])
def test_every_mode_of_one_picture_gives_the_same_pixels(mode):
    grey = Image.fromarray(NOISE[..., 0])
    np.testing.assert_array_equal(decoded(grey.convert(mode), "TIFF"), grey.convert("RGB"))


@pytest.mark.parametrize("format", image_files.FORMATS)
def test_every_listed_format_is_read(format):
    pixels = decoded(Image.new("RGB", (64, 48), (200, 40, 90)), format)
    np.testing.assert_allclose(pixels, np.broadcast_to((200, 40, 90), (48, 64, 3)), atol=8)


def test_an_animation_gives_its_first_frame():
    red, blue = (Image.new("RGB", (8, 8), colour) for colour in ("red", "blue"))
    assert decoded(red, "GIF", save_all=True, append_images=[blue])[0, 0].tolist() == [255, 0, 0]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "HEIF"])
def test_a_half_copied_file_is_refused(format):
    data = saved(Image.fromarray(NOISE).resize((400, 240)), format)
    with pytest.raises(InvalidInput, match="damaged or cut short"):
        decode_image(data[: len(data) // 2], at_least=32)


@pytest.mark.parametrize("data", [b"", b"plain text", b"%!PS-Adobe-3.0 EPSF-3.0\n"])
def test_other_files_are_refused_with_the_formats_that_work(data):
    with pytest.raises(InvalidInput, match=r"not an image.*JPEG, PNG"):
        decode_image(data)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [11_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header_alone(side):
    with pytest.raises(TooLarge, match="120,000,000 pixels"):
        decode_image(f"P5 {side} {side} 255 ".encode())


def test_a_jpeg_is_decoded_small_but_never_below_the_size_asked_for():
    data = saved(Image.new("RGB", (1600, 900)), "JPEG")
    assert decode_image(data, at_least=200).size == (400, 225)
    assert decode_image(data, at_least=226).size == (800, 450)
    assert decode_image(data).size == (1600, 900)
