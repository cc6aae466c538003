import io
import json
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from fewlabel_models.errors import InvalidInput
from fewlabel_store.files.sources import ReadOptions, Record, Rejected, open_source
from tests.answers import label_of, said


def picture(form="JPEG", size=(64, 48)):
    pixels = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
    data = io.BytesIO()
    Image.fromarray(pixels).save(data, form)
    return data.getvalue()


JPEG = picture()


def write(root, files):
    for name, data in (files if isinstance(files, dict) else dict.fromkeys(files, JPEG)).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)


def read(path, **options):
    return open_source(path, ReadOptions(**options))


def labels(source):
    return {record.id: label_of(record) for record in source}


def test_subfolders_name_classes_and_clutter_is_listed(tmp_path):
    clutter = [".DS_Store", "cat/._a.jpg", "notes.txt", "cat/.ipynb_checkpoints/a.jpg"]
    write(tmp_path, ["cat/a.jpg", "dog/a.jpg", "b.jpg", "unlabeled/c.jpg", *clutter])
    write(tmp_path, ["__MACOSX/cat/a.jpg", "project/report/chart.png"])
    (tmp_path / "empty").mkdir()
    (tmp_path / "dog/loop").symlink_to(tmp_path)
    source = read(tmp_path, exclude=(tmp_path / "project",))
    expected = {"b.jpg": None, "cat/a.jpg": "cat", "dog/a.jpg": "dog", "unlabeled/c.jpg": None}
    assert (labels(source), source.total, source.kind) == (expected, 4, "image")
    assert set(source.skipped) == {
        *(".DS_Store", "cat/._a.jpg", "notes.txt", "cat/.ipynb_checkpoints/"),
        *("__MACOSX/", "project/", "empty/", "dog/loop/"),
    }


def test_every_usual_format_and_name_is_read_unchanged(tmp_path):
    forms = {"a.JPG": "JPEG", "b.jpeg": "JPEG", "c.webp": "WEBP", "d.heic": "HEIF"}
    forms |= {"e.avif": "AVIF", "f.tiff": "TIFF", "g.bmp": "BMP", "png.jpg": "PNG"}
    files = {name: picture(form) for name, form in forms.items()} | {"été à Paris.jpg": JPEG}
    files |= {"dot.png": picture("PNG", (1, 1)), "strip.jpg": picture(size=(4000, 3))}
    frames = io.BytesIO()
    black, white = Image.new("L", (8, 8), 0), Image.new("L", (8, 8), 255)
    black.save(frames, "GIF", save_all=True, append_images=[white])
    files["moving.gif"] = frames.getvalue()
    write(tmp_path, files)
    assert {record.path: record.input for record in read(tmp_path)} == files


def test_damaged_files_are_rejected_by_name(tmp_path):
    large = picture(size=(800, 600))
    write(tmp_path, [f"{i}.jpg" for i in range(20)])
    write(tmp_path, {"half.jpg": large[: len(large) // 2], "zero.jpg": b""})
    (tmp_path / "link.jpg").symlink_to(tmp_path / "gone.jpg")
    results = list(read(tmp_path))
    reasons = {r.where: r.reason for r in results if isinstance(r, Rejected)}
    assert (len(results), sorted(reasons)) == (23, ["half.jpg", "link.jpg", "zero.jpg"])
    assert "cut short" in reasons["half.jpg"]


def test_a_name_that_is_not_unicode_is_rejected_in_printable_form(tmp_path):
    try:
        write(tmp_path, [os.fsdecode(b"caf\xe9.jpg")])
    except OSError:
        pytest.skip("This file system allows no such name.")
    assert [r.where for r in read(tmp_path) if isinstance(r, Rejected)] == ["caf\\xe9.jpg"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["train/cat/a.jpg", "test/cat/b.jpg"], "splits, not classes"),
        (["Train/a.jpg", "val/b.jpg"], "splits, not classes"),
        (["train/a.jpg"], "splits, not classes"),
        (["train/cat/a.jpg", "extra/b.jpg"], "splits, not classes"),
        (["photos/cat/a.jpg", "photos/dog/b.jpg"], "Add that folder instead"),
    ],
)
def test_folders_that_are_not_classes_are_refused_unless_labels_are_unwanted(
    tmp_path, files, message
):
    write(tmp_path, files)
    with pytest.raises(InvalidInput, match=message):
        read(tmp_path)
    assert labels(read(tmp_path, labels=False)) == dict.fromkeys(files)


def test_train_beside_bus_is_a_class_and_deeper_folders_belong_to_it(tmp_path):
    write(tmp_path, ["train/a.jpg", "bus/red/b.jpg"])
    source = read(tmp_path)
    assert labels(source) == {"train/a.jpg": "train", "bus/red/b.jpg": "bus"}
    assert "bus/red is labeled 'bus'" in source.notes[0]


def test_one_image_is_a_source_but_not_for_a_text_project(tmp_path):
    write(tmp_path, ["a.jpg"])
    assert list(read(tmp_path / "a.jpg")) == [Record("a.jpg", JPEG, id="a.jpg", path="a.jpg")]
    with pytest.raises(InvalidInput, match="holds images, but the project takes texts"):
        read(tmp_path / "a.jpg", kind="text")


def test_a_folder_with_no_images_is_refused(tmp_path):
    with pytest.raises(InvalidInput, match="holds no images"):
        read(tmp_path)


def test_a_table_lists_images_with_labels_and_other_columns(tmp_path):
    write(tmp_path, ["img/a.jpg", "img/b.jpg"])
    rows = ["img\\a.jpg,cat,x", f"{tmp_path}/img/b.jpg,,y", "gone.jpg,,", "s3://b/c.jpg,,", ",a,"]
    (tmp_path / "list.csv").write_text("\n".join(["File Name,label,site", *rows]))
    first, second, *rejected = read(tmp_path / "list.csv")
    assert first == Record(
        "row 2", JPEG, "img/a.jpg", said("cat"), None, {"site": "x"}, "img/a.jpg"
    )
    assert (second.id, label_of(second)) == ("img/b.jpg", None)
    for row, reason in zip(rejected, ["no file at", "is a URL", "names no image"], strict=True):
        assert reason in row.reason


def test_a_parquet_file_may_hold_the_images_themselves(tmp_path):
    table = pa.table({"image": [{"bytes": JPEG, "path": None}], "label": [3]})
    pq.write_table(table, tmp_path / "a.parquet")
    assert list(read(tmp_path / "a.parquet")) == [Record("row 1", JPEG, answer=said("3"))]


def test_label_studio_images_are_found_beside_the_export(tmp_path):
    write(tmp_path, ["pics/my cat.jpg", "x/a.jpg", "y/a.jpg"])
    urls = ["/data/upload/1/ab12cd34-my%20cat.jpg", "/data/local-files/?d=sets/y/a.jpg"]
    urls += ["/data/upload/1/ab12cd34-a.jpg", "s3://bucket/gone.jpg"]
    answer = {"from_name": "animal", "type": "choices", "value": {"choices": ["cat"]}}
    annotations = [{"completed_by": 1, "result": [answer]}]
    tasks = [{"id": 1, "data": {"photo": url}, "annotations": annotations} for url in urls]
    (tmp_path / "export.json").write_text(json.dumps(tasks))
    upload, local, ambiguous, missing = read(tmp_path / "export.json")
    assert (upload.id, upload.input, label_of(upload)) == ("pics/my cat.jpg", JPEG, "cat")
    assert local.id == "y/a.jpg"
    assert "Several images" in ambiguous.reason
    assert "no image named gone.jpg" in missing.reason
