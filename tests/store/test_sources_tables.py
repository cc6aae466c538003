import codecs
import csv
import io
import json
import random
import sys
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fewlabel_models.errors import InvalidInput
from fewlabel_store.files.sources import (
    ReadOptions,
    Record,
    Rejected,
    json_rows,
    label_text,
    open_source,
)
from tests.answers import label_of, said

ITEMS = [
    ("007", "My café card hasn’t come, it’s late", "delivery"),
    ("008", 'She said "no"; why £5?', "billing"),
    ("009", "Two\nlines", None),
]
GOOD_LINE = '{"text": "ok", "label": "a"}\n'


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def clean(header=("id", "text", "label"), **dialect):
    return as_csv([header, *ITEMS], **dialect)


def as_jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.fixture
def source(tmp_path):
    def open_content(content, name="items.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return open_source(path, ReadOptions(**options))

    return open_content


def items(source):
    return [(r.id, r.input, label_of(r)) if isinstance(r, Record) else r.where for r in source]


def texts(source):
    return [r.input if isinstance(r, Record) else r.where for r in source]


SPELLINGS = {
    "clean": clean(),
    "semicolons": clean(delimiter=";"),
    "tabs": clean(delimiter="\t"),
    "pipes": clean(delimiter="|"),
    "all quoted": clean(quoting=csv.QUOTE_ALL),
    "backslash escapes": clean(quoting=csv.QUOTE_ALL, doublequote=False, escapechar="\\"),
    "space after comma": clean(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "bom": codecs.BOM_UTF8 + clean().encode(),
    "crlf": clean(lineterminator="\r\n"),
    "utf-16": clean(delimiter="\t").encode("utf-16"),
    "utf-16 with no bom": clean().encode("utf-16-le"),
    "windows-1252": clean(delimiter=";").encode("cp1252"),
    "title": "Tickets, May\n\n" + clean(delimiter=";"),
    "padded title": "Tickets,,\n,,\n" + clean(),
    "excel hint": "sep=;\n" + clean(delimiter=";"),
    "blank rows": clean().replace("\n008", "\n\n,,\n008") + "\n\n",
    "loose header": clean(("ID", " Text ", "Label ")),
    "trailing separators": as_csv([*row, ""] for row in [("id", "text", "label"), *ITEMS]),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_a_csv_gives_the_same_items(source, spelling):
    opened = source(SPELLINGS[spelling])
    assert items(opened) == ITEMS
    assert (opened.total, [record.metadata for record in opened]) == (3, [{}] * 3)


@pytest.mark.parametrize("name", ["a*[1].csv", "it's?.CSV", "table.txt"])
def test_a_file_name_is_only_a_name(source, name):
    assert items(source(clean(), name)) == ITEMS


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Моя карта не пришла вовремя"),
        ("cp1250", "Zażółć gęślą jaźń, proszę o pomoc"),
        ("cp1250", "Proszę o pomoc"),
        ("cp1250", "Děkuji"),
        ("cp1250", "Nemůžu se přihlásit ke svému účtu"),
        ("cp1250", "Nem működik a jelszó, előre is köszönöm"),
        ("cp1250", "Ne mogu pronaći račun"),
        ("cp1254", "Kartım hala gelmedi"),
        ("mac_roman", "La contraseña no funciona, ¿qué pasó?"),
        ("cp932", "カードがまだ届いていません"),
        ("gb18030", "我的卡还没有到请帮忙"),
        ("mac_roman", "Je suis très déçu à Noël"),
    ],
)
def test_a_legacy_encoding_is_read_and_named(source, encoding, text):
    content = as_csv([["text"], [text]]).encode(encoding)
    opened = source(content)
    assert texts(opened) == texts(source(content, encoding=encoding)) == [text]
    assert "--encoding" in opened.notes[0]


def test_a_few_polish_rows_among_english_ones_decide_the_encoding(source):
    rows = [f"Order {at} hasn’t come, it’s late" for at in range(500)]
    rows += ["Proszę o zwrot pieniędzy", "Moja karta nie działa"]
    assert texts(source(as_csv([["text"], *zip(rows)]).encode("cp1250"))) == rows


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-be", "utf-32", "cp1251", "cp932"])
def test_foreign_letters_far_into_a_file_are_read(source, encoding):
    last = "カードがまだ届いていません" if encoding == "cp932" else "Моя карта не пришла вовремя"
    rows = ["plain words " * 40] * 1000 + [last]
    assert texts(source(as_csv([["text"], *zip(rows)]).encode(encoding))) == rows


def test_the_named_encoding_overrules_the_detected_one(source):
    assert texts(source("text\ncafé\n", encoding="cp1252")) == ["cafÃ©"]


@pytest.mark.parametrize("text", ["\x1b[0m\x01", '<meta charset="cp1251">é', "GIF89a é", "+AGE-"])
def test_nothing_that_a_text_says_changes_the_encoding(source, text):
    opened = source(as_csv([["text"], [text]]))
    assert (texts(opened), opened.notes) == ([text], [])


def test_a_nul_costs_only_its_row(source):
    assert texts(source("text\na\0b\nc\n")) == ["row 2", "c"]


@pytest.mark.parametrize("name", ["price, net", "a;b", "a|b"])
@pytest.mark.parametrize("separator", ",;\t|")
def test_a_column_name_may_hold_another_separator(source, separator, name):
    rows = [["text", name, "label"], *([text, "1,5", "a"] for _, text, _ in ITEMS)]
    opened = source(as_csv(rows, delimiter=separator))
    assert [[r.input, r.metadata[name], label_of(r)] for r in opened] == rows[1:]


@pytest.mark.parametrize("separator", ",\t")
def test_backslashes_in_ordinary_texts_are_kept(source, separator):
    rows = [[text, "a"] for text in ["costs \\$5, or\\so", 'says \\"hi\\" twice', "a, C:\\"]]
    opened = source(as_csv([["text", "label"], *rows], delimiter=separator))
    assert [[r.input, label_of(r)] for r in opened] == rows


@pytest.mark.parametrize(
    "text",
    [
        *("café", "it’s late", "Größe ändern", "¿Dónde está?", "très déçu à Noël", "não", "£5"),
        *("Crème brûlée", "mañana", "Søren", "città", "naïve – “quoted” €5", "wait…", "a\xa0b"),
    ],
)
def test_one_windows_character_at_the_end_of_a_long_file_is_read(source, text):
    content = "id,text,label\n" + "1,plain words,a\n" * 5000 + f"17,{text},billing\n"
    assert texts(source(content.encode("cp1252")))[-1] == text


def test_one_bad_byte_does_not_garble_a_utf8_file(source):
    content = "text\ncafé\n".encode() + b"caf\xe9\n"
    with pytest.raises(InvalidInput, match="--encoding utf-8"):
        source(content)
    assert texts(source(content, encoding="utf-8")) == ["café", "row 3"]


def test_an_unknown_encoding_is_named(source):
    with pytest.raises(InvalidInput, match="Unknown encoding 'klingon'"):
        source(clean(), encoding="klingon")


def test_quoted_line_breaks_in_every_row_of_a_large_file_stay_intact(source):
    expected = [f'Ticket {i},\n"quoted"\r\nid,text,label\n' + "word " * 200 for i in range(5000)]
    opened = source(as_csv([["text", "label"], *([text, "a"] for text in expected)]))
    assert texts(opened) == expected
    assert list(opened)[-1].where == "row 5001"


@pytest.mark.parametrize("seed", range(24))
def test_whatever_the_csv_module_writes_is_read_back(source, seed):
    rng = random.Random(seed)
    pieces = [*",;|\t\n\"'\\# é", '\\"', "word", "text", "label", "12"]
    header = ["text", "note", "other"][: 1 + seed % 3]
    rows = [
        ["".join(rng.choices(pieces, k=rng.randint(0, 4))) + "x" for _ in header]
        for _ in range(rng.choice([1, 3, 20, 300]))
    ]
    opened = source(as_csv([header, *rows], delimiter=rng.choice(",;\t")))
    assert [[r.input, *r.metadata.values()] for r in opened] == rows


def test_words_for_null_are_labels_and_only_a_blank_is_unlabeled(source):
    opened = source("id,text,label\n007,a,None\n1.0,b,NA\n3,c,null\n4,d,\n")
    expected = [("007", "a", "None"), ("1.0", "b", "NA"), ("3", "c", "null"), ("4", "d", None)]
    assert items(opened) == expected


def test_whole_number_labels_written_by_pandas_lose_their_decimal(source):
    assert [label_of(r) for r in source("text,label\na,1.0\nb,\nc,1.5\n")] == ["1", None, "1.5"]


def test_a_one_column_file_keeps_its_commas_and_semicolons(source):
    expected = ["one, two", "three; four", '"Hi", she said', "five, six"]
    assert texts(source("text\n" + "\n".join(expected) + '\n"a, b"\n')) == [*expected, "a, b"]


def test_ragged_rows_are_rejected_by_number_even_when_they_are_the_most(source):
    opened = source("text,label\na,b,c\nd,e,f\ng,h\ni\nj,k,l\ntext,label\n")
    assert texts(opened) == ["row 2", "row 3", "g", "row 5", "row 6", "row 7"]
    assert "header has 2 cells and this row has 3" in next(iter(opened)).reason


def test_an_unclosed_quote_costs_one_row(source):
    opened = source('text,label\n"open,a\nnext,b\n"x, y",c\n"again,d\nlast,e\n')
    assert texts(opened) == ["row 2", "next", "x, y", "row 5", "last"]


def test_a_tsv_that_quotes_nothing_keeps_its_quotes(source):
    opened = source('text\tlabel\n"Great" service\ta\n"unclosed\tb\n5" nail\tc\n', "a.tsv")
    assert texts(opened)[0] == '"Great" service'
    assert texts(opened)[1:] == ['"unclosed', '5" nail']


def test_text_columns_are_joined_and_the_rest_is_kept_as_written(source):
    opened = source(
        "Subject,Body,Topic,Ref,Zip Code,Thread\nHi,There,a,9,01234,t\n,Only,b,8,,t\n",
        text_columns=("subject", "body"),
        label_column="topic",
        id_column="ref",
        group_column="thread",
    )
    assert list(opened) == [
        Record("row 2", "Hi\nThere", "9", said("a"), "t", {"Zip Code": "01234", "Thread": "t"}),
        Record("row 3", "Only", "8", said("b"), "t", {"Zip Code": "", "Thread": "t"}),
    ]


def test_without_labels_the_label_column_is_carried_along(source):
    [record] = source("text,label\na,b\n", labels=False)
    assert (label_of(record), record.metadata) == (None, {"label": "b"})


def test_a_table_with_no_label_column_says_how_to_name_one(source):
    assert "--label-column" in source("text,category\na,b\n").notes[0]


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({}, "--text-column.*--image-column.*--numeric"),
        ({"text_columns": ("nope",)}, "--text-column"),
        ({"label_column": "nope"}, "--label-column"),
        ({"id_column": "nope"}, "--id-column"),
        ({"group_column": "nope"}, "--group-column"),
        ({"image_column": "nope"}, "--image-column"),
    ],
)
def test_a_missing_column_lists_the_columns_and_the_flag(source, options, flag):
    with pytest.raises(InvalidInput, match=f"'message', 'topic'.*{flag}"):
        source("message,topic\nhello,a\nhi,text\n", **options)


def test_two_columns_of_one_name_must_be_told_apart(source):
    with pytest.raises(InvalidInput, match="several columns named 'label'"):
        source("text,label,label\na,b,c\n")
    assert items(source("text,label,label\na,b,c\n", label_column="label (2)")) == [
        (None, "a", "c")
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "\n \n", "is empty"),
        ("a.csv", ",,\n,,\n", "is empty"),
        ("a.csv", b"PK\x03\x04" + bytes(range(256)), "--encoding"),
        ("a.docx", "x", "Cannot tell the format"),
        ("a.parquet", "text\na\n", "as Parquet"),
        ("a.xlsx", "text\na\n", "as a workbook"),
        ("a.json", "[]", "holds no rows"),
        ("a.json", '[{"text": "a"}, {"text": "b', "not valid JSON at row 2"),
        ("a.json", '[{"text": "a"}]\n[{"text": "b"}]', "goes on after"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_before_any_row(source, name, content, message):
    with pytest.raises(InvalidInput, match=message):
        source(content, name)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InvalidInput, match=r"nope\.csv: No such file"):
        open_source(tmp_path / "nope.csv", ReadOptions())


def test_plain_text_is_one_item_a_line(source):
    assert texts(source('Hi, "you"\r\n\r\nb\tc', "a.txt")) == ['Hi, "you"', "row 2", "b\tc"]


def test_labels_that_first_appear_in_the_last_rows_are_found(source):
    rows = [{"text": "a", "label": None}] * 50_000 + [{"text": "a"}] * 49_980
    opened = source(as_jsonl(rows + [{"text": "b", "label": "x"}] * 20), "a.jsonl")
    labels = [label_of(record) for record in opened]
    assert (len(labels), opened.total, labels.count("x")) == (100_000, 100_000, 20)


def test_blank_texts_are_rejected_and_a_number_is_a_text(source):
    rows = [{"text": text} for text in ["", "  ", None, 12345, float("nan")]]
    assert texts(source(as_jsonl(rows), "a.jsonl")) == ["row 1", "row 2", "row 3", "12345", "row 5"]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ('{"text": "a", "label": ["x", "y"]}', "multi-label"),
        ('{"text": "a', "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("[1]", "not an object"),
        ('{"text": "a\\u0000b"}', "NUL"),
        ('{"text": "cut \\ud83d"}', "half of an emoji"),
        ('{"text": "a", "note": "\\ud83d"}', "half of an emoji"),
        ('{"text": "a", "\\ud83d": 1}', "half of an emoji"),
        ('{"text": ["a"]}', "Give one text"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_json_line_costs_only_itself(source, line, reason):
    opened = source(f"{GOOD_LINE}\n{line}\n{GOOD_LINE}", "a.jsonl")
    before, bad, after = opened
    assert (before.input, bad.where, after.input) == ("ok", "row 3", "ok")
    assert reason in bad.reason
    assert "".join([bad.reason, *opened.columns]).isprintable()


@pytest.mark.parametrize("column", ["text", "label", "id", "note"])
def test_nesting_of_any_depth_costs_at_most_its_row(source, column):
    depths = range(sys.getrecursionlimit() - 200, sys.getrecursionlimit() + 1)
    deep = [f'{{"text": "a", "{column}": {"[" * depth}{"]" * depth}}}\n' for depth in depths]
    found = texts(source("".join([GOOD_LINE, *deep, GOOD_LINE]), "a.jsonl"))
    assert (len(found), found[0], found[-1]) == (len(deep) + 2, "ok", "ok")


def test_json_values_keep_their_meaning(source):
    row = {"id": 2**70, "text": "a", "label": True, "n": 1.5, "tags": ["é"], "gap": float("nan")}
    [record] = source(as_jsonl([row]), "a.jsonl")
    assert (record.id, label_of(record)) == (str(2**70), "true")
    assert record.metadata == {"n": 1.5, "tags": '["é"]', "gap": None}


@pytest.mark.parametrize("block", [3, 7, 1 << 20])
@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_is_read_across_block_boundaries(source, monkeypatch, block, indent):
    monkeypatch.setattr(json_rows, "_BLOCK", block)
    rows = [dict(zip(("id", "text", "label"), item, strict=True)) for item in ITEMS]
    opened = source(json.dumps([*rows, 12345, "bare"], indent=indent), "a.json")
    assert items(opened) == [*ITEMS, "row 4", (None, "bare", None)]


@pytest.mark.parametrize("kind", [pa.int64(), pa.float64()])
def test_parquet_numbers_name_the_same_classes_as_strings(tmp_path, kind):
    table = pa.table({"text": list("abcd"), "label": pa.array([-1, 0, 1, None], kind)})
    pq.write_table(table, tmp_path / "a.parquet")
    labels = [label_of(record) for record in open_source(tmp_path / "a.parquet", ReadOptions())]
    assert labels == ["-1", "0", "1", None]
    assert label_text("1") == label_text(1) == label_text(1.0) == "1"


def workbook(sheets):
    """A minimal xlsx file from {sheet name: {cell reference: value}}."""
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    links = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    package = 'xmlns="http://schemas.openxmlformats.org/package/2006/relationships"'
    content, names, targets = io.BytesIO(), "", ""
    with zipfile.ZipFile(content, "w") as archive:
        for i, (name, cells) in enumerate(sheets.items(), 1):
            names += f'<sheet name="{name}" sheetId="{i}" r:id="r{i}"/>'
            targets += (
                f'<Relationship Id="r{i}" Type="{links}/worksheet" Target="worksheets/{i}.xml"/>'
            )
            rows = "".join(
                f'<row r="{at[1:]}"><c r="{at}" t="{"str" if isinstance(value, str) else "n"}">'
                f"<v>{value}</v></c></row>"
                for at, value in cells.items()
            )
            sheet = f"<worksheet {main}><sheetData>{rows}</sheetData></worksheet>"
            archive.writestr(f"xl/worksheets/{i}.xml", sheet)
        book = f'<workbook {main} xmlns:r="{links}"><sheets>{names}</sheets></workbook>'
        root = f'<Relationship Id="r" Type="{links}/officeDocument" Target="xl/workbook.xml"/>'
        archive.writestr("xl/workbook.xml", book)
        for path, body in {"xl/_rels/workbook.xml.rels": targets, "_rels/.rels": root}.items():
            archive.writestr(path, f"<Relationships {package}>{body}</Relationships>")
    return content.getvalue()


def test_a_workbook_is_read_from_the_sheet_and_row_that_hold_the_header(source):
    table = {"B2": "Tickets", "B4": "ID", "C4": "Text", "D4": "Label"}
    table |= {"B5": "007", "C5": "hello", "D5": 1, "B7": 8, "C7": 12345, "B8": 9}
    opened = source(workbook({"Cover": {"A1": "Read me"}, "Empty": {}, "Data": table}), "a.xlsx")
    assert list(opened) == [
        Record("row 5", "hello", "007", said("1")),
        Record("row 7", "12345", "8"),
        Rejected("row 8", "The text is blank."),
    ]
    assert "'Data', not 'Cover'" in opened.notes[0]


def test_an_accent_typed_on_a_mac_names_the_same_class():
    assert label_text("cafe\u0301 ") == "caf\u00e9"
