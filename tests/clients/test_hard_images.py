"""Awkward image files get one vector, whichever way they reach a model."""

import io
import json
import shutil
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image

from fewlabel import Client, Model
from fewlabel_learning.versions.registry import Registry
from fewlabel_learning.versions.served import ServedModel
from fewlabel_store.items import catalog
from fewlabel_store.project import Project
from tests import samples
from tests.servers import capped


def saved(pixels, form="PNG", mode=None, **options):
    image = Image.fromarray(pixels)
    (image.convert(mode) if mode else image).save(file := io.BytesIO(), form, **options)
    return file.getvalue()


PHOTO = np.zeros((48, 64, 3), np.uint8)
PHOTO[:24], PHOTO[:, :20] = (220, 40, 40), (40, 40, 220)
GREY = np.random.default_rng(0).integers(128, size=(40, 40), dtype=np.uint8)
SHAPE = np.zeros((40, 40, 4), np.uint8)
SHAPE[10:30, 10:20, 3] = 255
STRIPES = np.tile(np.uint8([0, 0, 255]), (900, 534))[:, :1600]
TURNED = Image.Exif()
TURNED[ExifTags.Base.Orientation] = 6

TWINS = [
    {
        "upright.png": saved(PHOTO),
        "turned.png": saved(np.rot90(PHOTO), exif=TURNED),
        "tiff named.JPG": saved(PHOTO, "TIFF"),
        "café.webp": saved(PHOTO, "WEBP", lossless=True),
        "photo.bmp": saved(PHOTO, "BMP"),
        "moving.gif": saved(PHOTO, "GIF", save_all=True, append_images=[Image.new("P", (64, 48))]),
    },
    {
        "8 bits.png": saved(GREY),
        "16 bits.png": saved(GREY.astype(np.uint16) * 257),
        **{f"{mode}.tif": saved(GREY, "TIFF", mode) for mode in ("LA", "P", "RGBA", "CMYK")},
    },
    {"clear.png": saved(SHAPE), "on white.png": saved(255 - SHAPE[..., 3])},
]
FILES = {name: data for twins in TWINS for name, data in twins.items()} | {
    "turned.jpeg": saved(np.rot90(PHOTO), "JPEG", exif=TURNED),
    "phone.heic": saved(PHOTO, "HEIF"),
    "web.avif": saved(PHOTO, "AVIF"),
    "placeholder.png": saved(PHOTO[:1, :1]),
    "strip.png": saved(np.full((3, 4000), 90, np.uint8)),
    "stripes.jpg": saved(STRIPES, "JPEG"),
}
BROKEN = {"half.jpg": FILES["stripes.jpg"][:9000], "nothing.jpg": b""}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "photos").mkdir()
    for name, data in (FILES | BROKEN).items():
        (tmp_path / "photos" / name).write_bytes(data)
    return tmp_path / "photos"


@pytest.fixture(scope="module")
def model(image_template):
    return Model(Registry(Project(image_template)).folder())


@pytest.fixture(scope="module")
def expected(model):
    return model.embed(list(FILES.values())).vectors


def test_twins_share_a_vector_and_other_pictures_do_not(model):
    found = [model.embed(list(twins.values())).vectors for twins in TWINS]
    assert all((vectors == vectors[0]).all() for vectors in found)
    assert len(np.unique([vectors[0] for vectors in found], axis=0)) == len(TWINS)


def test_added_files_keep_their_own_vectors_and_broken_ones_are_named(
    cli, image_project, folder, expected
):
    report = cli("add", folder, "--project", image_project, "--json").json
    assert (report["added"] + report["duplicates"], report["rejected"]) == (len(FILES), 2)
    assert all(f"{name}: rejected" in " ".join(report["notes"]) for name in BROKEN)
    project = Project(image_project)
    rows = np.array(catalog.find_rows(project, list(FILES)))
    stored = ServedModel(project).current().workspace.embedded.vectors(rows)
    np.testing.assert_array_equal(stored, expected)


def test_the_batch_command_agrees(cli, image_project, folder, tmp_path, expected):
    assert cli("embed", folder, "-o", "out.jsonl", "--project", image_project).code == 0
    rows = {row["id"]: row for row in map(json.loads, (tmp_path / "out.jsonl").open())}
    np.testing.assert_array_equal(np.float32([rows[name]["embedding"] for name in FILES]), expected)
    assert {name for name, row in rows.items() if row["error"]} == set(BROKEN)


def test_the_server_and_the_client_agree(images, folder, expected):
    encoded = images.call("/embed", inputs=[samples.b64(data) for data in FILES.values()])
    uploaded = images.post("/embed", files=[("file", each) for each in FILES.items()]).json()
    with Client(images.url, "key") as client:
        paths = client.embed([folder / name for name in FILES]).vectors
        lossless = [name for twins in TWINS for name in twins]
        opened = client.embed([Image.open(folder / name) for name in lossless]).vectors
    for found in (encoded["embeddings"], uploaded["embeddings"], paths, opened):
        np.testing.assert_array_equal(np.float32(found), expected[: len(found)])


def test_a_turned_photo_has_an_upright_preview(images):
    with Client(images.url, "key") as client:
        ids = client.add(FILES["turned.jpeg"]).ids
        shown = np.array(Image.open(io.BytesIO(client.image(ids[0]))), int)
        client.delete(ids)
        client.refit()
    assert np.abs(shown - PHOTO).mean() < 10


def blank_png(side):
    """Written by hand, since Pillow would need the memory that the server must not."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0))
    rows = chunk(b"IDAT", zlib.compress(bytes((1 + side // 8) * side), 1))
    return b"\x89PNG\r\n\x1a\n" + header + rows + chunk(b"IEND", b"")


def test_too_many_pixels_are_refused_within_a_cap_on_every_path(cli, images, image_project, folder):
    huge = blank_png(16_000)
    with capped(images, megabytes=200):
        replies = [
            images.post("/predict", json={"inputs": [samples.b64(huge)]}),
            images.post("/items", files={"file": ("huge.png", huge)}),
        ]
        assert images.call("/predict", inputs=[samples.b64(FILES["upright.png"])])["predictions"]
    for reply in replies:
        assert (reply.status_code, "120,000,000 pixels" in reply.text) == (413, True)
    (folder / "huge.png").write_bytes(huge)
    assert "120,000,000 pixels" in cli("add", folder / "huge.png", "--project", image_project).err


def test_no_id_or_input_names_a_file(images, tmp_path):
    outside = shutil.copyfile(next(images.project.glob("images/*/*")), tmp_path / "outside.png")
    for name in (str(outside), f"../../../../../../..{outside}", f"file://{outside}"):
        assert images.get("/items/image", params={"id": name}).status_code == 404
        assert images.post("/search", json={"ids": [name]}).status_code == 404
        assert images.post("/embed", json={"inputs": [name]}).status_code == 400
        assert images.get(f"/static/{name.replace('/', '%2F')}").status_code == 404
        images.call("/items", items=[{"input": samples.b64(saved(GREY)), "id": name}])
        shown = Image.open(io.BytesIO(images.get("/items/image", params={"id": name}).content))
        assert shown.size == GREY.shape
        images.call("/items/delete", ids=[name])
    images.call("/refit")
    assert list(tmp_path.iterdir()) == [outside]
