"""Files in the layouts that other tools and public data sets have."""

import gzip
import io
import json
import random
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from fewlabel_models.errors import Conflict, InvalidInput, TooLarge
from fewlabel_models.modalities.markup import visible_text
from fewlabel_store.files.sources import ReadOptions, Rejected, archives, open_source
from fewlabel_store.items import catalog, imports
from fewlabel_store.items.file_import import add_path
from fewlabel_store.labels import classes
from fewlabel_store.project import Project
from tests import samples
from tests.answers import label_of, record

PICTURES = {name: samples.picture("red", at) for at, name in enumerate("abc")}


def laid_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / next(iter(files)).partition("/")[0]


def read(path, **options):
    return [
        "rejected" if isinstance(each, Rejected) else (each.path or each.input, label_of(each))
        for each in open_source(path, ReadOptions(**options))
    ]


def lines(*rows):
    return "\n".join(map(json.dumps, rows))


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def pictures(folder):
    return {f"{folder}/{name}.png": content for name, content in PICTURES.items()}


XY = [("one", "x"), ("two", "y")]
ROWS = [{"text": text, "label": label} for text, label in XY]
LAYOUTS = {
    "prodigy": (
        {
            "a.jsonl": lines(
                *({"text": a, "label": "x", "answer": a} for a in ("accept", "reject", "ignore"))
            )
        },
        [("accept", "x"), ("reject", None), ("ignore", None)],
    ),
    "prodigy's choices": (
        {"a.jsonl": lines({"text": "one", "accept": ["x"], "answer": "accept"})},
        XY[:1],
    ),
    "doccano": (
        {"a.jsonl": lines(*({"text": "one", "label": e, "Comments": []} for e in (["x"], [])))},
        [("one", "x"), ("one", None)],
    ),
    "stray quotes": (
        {"a.tsv": 'text\tlabel\n"one\tx\ntwo\ty\n27"\tx\n'},
        [('"one', "x"), XY[1], ('27"', "x")],
    ),
    "a real quoted line break": ({"a.tsv": 'text\tlabel\n"one\ntwo"\tx\n'}, [("one\ntwo", "x")]),
    "errors": (
        {"a.csv": "text,label\none,#N/A\n#NAME?,x\n#1 fan,#2"},
        [("one", None), "rejected", ("#1 fan", "#2")],
    ),
    "wrapped": ({"a.json": json.dumps({"meta": [{"n": 1}], "data": {"rows": ROWS}}, indent=1)}, XY),
    "by column": (
        {"a.json": '{"text": {"0": "one", "1": "two"}, "label": {"0": "x", "1": "y"}}'},
        XY,
    ),
    "split": ({"a.json": json.dumps({"columns": ["text", "label"], "data": XY})}, XY),
    "gzip": ({"a.jsonl.gz": gzip.compress(lines(*ROWS).encode())}, XY),
    "a zipped table": ({"a.zip": zipped({"in/a.jsonl": lines(*ROWS), "__MACOSX/._a": "."})}, XY),
    "texts": (
        {"t/x/1.txt": "é", "t/y/2.txt": "é".encode("utf-16")},
        [("x/1.txt", "x"), ("y/2.txt", "y")],
    ),
    "zipped photos": (
        {"a.zip": zipped(pictures("x") | {"y/d.png": PICTURES["a"]})},
        [*((e, "x") for e in pictures("x")), ("y/d.png", "y")],
    ),
    "imagefolder": (
        pictures("f/batch")
        | {"f/metadata.csv": "file_name,label\nbatch/a.png,x\nbatch/b.png,y\nlost.png,y"},
        [("batch/a.png", "x"), ("batch/b.png", "y"), "rejected", ("batch/c.png", None)],
    ),
    "one-hot": (
        pictures("f") | {"f/_classes.csv": "filename, x, y\na.png, 1, 0\nb.png, 0, 1\nc.png, 0, 0"},
        [("a.png", "x"), ("b.png", "y"), ("c.png", None)],
    ),
    "stems": (
        pictures("f/train")
        | {"f/test/a.png": PICTURES["a"], "f/labels.csv": "id,breed\na,x\nb,y\nc,y"},
        [("train/a.png", "x"), ("train/b.png", "y"), ("train/c.png", "y"), ("test/a.png", None)],
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_gives_the_items_and_labels_that_it_means(tmp_path, name):
    files, expected = LAYOUTS[name]
    assert read(laid_out(tmp_path, files)) == expected


def test_class_numbers_become_the_names_in_the_files_own_metadata(tmp_path):
    features = {"label": {"names": ["x", "y"], "_type": "ClassLabel"}}
    table = pa.table({"text": ["one", "two", "three"], "label": [0, 1, -1]})
    described = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(table.replace_schema_metadata(described), tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == [*XY, ("three", None)]


@pytest.mark.parametrize("seed", range(8))
def test_a_merged_label_counts_for_every_row_that_it_spans(tmp_path, seed):
    rng, expected = random.Random(seed), []
    top, left = rng.randrange(3), rng.randrange(3)
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        (sheet := book.add_worksheet()).write_row(top, left, ["text", "label"])
        for label in ("x", None, "y", "z"):
            first, count = top + 1 + len(expected), rng.randint(2, 4)
            expected += [(f"row {first + at}", label) for at in range(count)]
            sheet.write_column(first, left, [text for text, _ in expected[-count:]])
            if label:
                sheet.merge_range(first, left + 1, first + count - 1, left + 1, label)
    assert read(tmp_path / "a.xlsx") == expected


@pytest.mark.parametrize("seed", range(20))
def test_any_wrapping_nesting_and_packing_gives_the_plain_rows(tmp_path, seed):
    rng, rows, names = random.Random(seed), ROWS, ["text", "label"]
    for key in rng.sample("abc", rng.randrange(3)):
        rows, names = [{key: row, "n": 1} for row in rows], [f"{key}.{name}" for name in names]
    for key in rng.sample("def", rng.randrange(3)):
        rows = {key: rows, "next": None}
    text = json.dumps(rows, indent=rng.choice([None, 2])).encode(rng.choice(["utf-8", "utf-16"]))
    packed = {"a.json": text, "a.json.gz": gzip.compress(text), "a.zip": zipped({"a.json": text})}
    path = laid_out(tmp_path, dict([rng.choice([*packed.items()])]))
    found = list(open_source(path, ReadOptions(text_columns=names[:1], label_column=names[1])))
    assert [(each.input, label_of(each)) for each in found] == XY
    assert not {"x", "y"} & {value for each in found for value in each.metadata.values()}


def test_an_archive_stays_in_its_place_and_its_size(tmp_path, monkeypatch):
    with pytest.raises(InvalidInput, match="lies outside it"):
        read(laid_out(tmp_path, {"up.zip": zipped({"../a.csv": "text\none"})}))
    secret = laid_out(tmp_path, {"secret.png": PICTURES["a"]})
    assert read(laid_out(tmp_path, {"b.zip": zipped({"a.csv": f"image\n{secret}"})})) == [
        "rejected"
    ]
    with tarfile.open(tmp_path / "c.tar", "w") as archive:
        link = tarfile.TarInfo("a.png")
        link.type, link.linkname = tarfile.SYMTYPE, str(secret)
        archive.addfile(link)
    with pytest.raises(InvalidInput, match="holds no images"):
        read(tmp_path / "c.tar")
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED", 2**20)
    with pytest.raises(TooLarge, match="unpacks to more than"):
        read(laid_out(tmp_path, {"bomb.csv.gz": gzip.compress(b"a" * 2**23)}))
    with pytest.raises(InvalidInput, match="Cannot unpack"):
        read(laid_out(tmp_path, {"cut.csv.gz": gzip.compress(b"text\none")[:-9]}))


def test_rounded_ids_are_named_as_the_cause(tmp_path):
    path = laid_out(tmp_path, {"a.csv": "id,text,label\n1.1E+18,one,x\n1.1E+18,two,y"})
    with pytest.raises(InvalidInput, match=r"rounded the ids.*--id-column none"):
        read(path)
    assert read(path, id_column="none") == XY


def test_markup_is_read_as_a_person_sees_it_and_prose_is_left_alone():
    page = "<html><style>p{x:1}</style><p>Fish &amp; <b>chi</b>ps</p><div hidden>no</div>Bye</html>"
    assert visible_text(page) == "Fish & chips\nBye"
    assert visible_text("One<br>two") == "One\ntwo"
    for prose in ("a < b and c > d", "Why is my <div></div> empty?", "<ann@example.org> wrote"):
        assert visible_text(prose) == prose


def test_an_import_is_taken_back_whole_or_corrected(tmp_path, either_database):
    def add(text, **how):
        return add_path(tmp_path / "p", laid_out(tmp_path, {"a.csv": text}), ReadOptions(), **how)

    def labels():
        return {item.id: label_of(item) for page in catalog.pages(project.task()) for item in page}

    add("id,text,label\n1,one,x\n2,two,x\n3,three,")
    project = Project(tmp_path / "p")
    record(project, [("2", "y")], "ann")
    before = labels()
    wrong = add("id,text,label\n1,one,z\n2,two,z\n3,three,z\n4,four,z\n5,five,", replace=True)
    assert (wrong.replaced, labels()) == (1, {"1": "z", "2": "y", "3": "z", "4": "z", "5": None})
    record(project, [("5", "x")], "ann")
    with pytest.raises(Conflict, match="1 labels were given to its items since"):
        imports.take_back(project, wrong.id)
    imports.take_back(project, wrong.id, force=True)
    assert labels() == before
    assert [each.name for each in classes.summaries(project.task())] == ["x", "y"]
    project.close()
