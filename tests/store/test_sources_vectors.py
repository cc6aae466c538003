import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fewlabel_models.errors import InvalidInput
from fewlabel_store.files.sources import ReadOptions, Record, open_source
from tests.answers import label_of


@pytest.fixture
def source(tmp_path):
    def open_content(content, name="a.csv", **options):
        (tmp_path / name).write_text(content)
        return open_source(tmp_path / name, ReadOptions(**options))

    return open_content


def vectors(source):
    return [r.input.tolist() if isinstance(r, Record) else r.where for r in source]


def test_a_matrix_gives_float32_rows_and_rejects_those_not_finite(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray([[1, 2], [np.nan, 0], [1e300, 0], [3, 4]]))
    opened = open_source(tmp_path / "a.npy", ReadOptions())
    assert vectors(opened) == [[1, 2], "row 2", "row 3", [3, 4]]
    assert (next(iter(opened)).input.dtype, opened.total, opened.kind) == (np.float32, 4, "vector")


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([[{}]], object), "pickled"),
        (np.zeros((2, 3, 3)), r"shape \(2, 3, 3\)"),
        (np.array([["a"]]), "real numbers"),
    ],
)
def test_an_array_that_is_not_a_matrix_of_numbers_is_refused(tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InvalidInput, match=message):
        open_source(tmp_path / "a.npy", ReadOptions())


def test_an_all_numeric_table_leaves_out_its_index_id_and_labels(source):
    opened = source(",id,a,b,label,target\n0,7,1,2.5,1,1\n1,8,-3,4e1,,0\n")
    assert vectors(opened) == [[1, 2.5], [-3, 40]]
    assert opened.vector_columns == ("a", "b")
    assert [(r.id, label_of(r)) for r in opened] == [("7", "1"), ("8", None)]


def test_numbers_beside_other_columns_are_vectors_only_on_request(source):
    content = "site,a,b\nx,1,2\ny,n/a,4\nz,5,\nw,6,7\n"
    with pytest.raises(InvalidInput, match="--numeric"):
        source(content)
    assert vectors(source(content, numeric=True)) == [[1, 2], "row 3", "row 4", [6, 7]]
    assert next(iter(source(content, kind="vector"))).metadata == {"site": "x"}


def test_a_later_file_is_matched_by_column_name(source):
    known = source("a,b\n1,2\n").vector_columns
    assert vectors(source("c,B,a\n9,2,1\n", vector_columns=known)) == [[1, 2]]
    with pytest.raises(InvalidInput, match="no column 'b'"):
        source("a,c\n1,2\n", vector_columns=known)


@pytest.mark.parametrize("content", ["1.5,2\n3,4\n", "0,1\n1.5,2\n3,4\n", "a;b\n1,5;2\n3;4\n"])
def test_no_header_a_pandas_header_and_decimal_commas_all_read_alike(source, content):
    assert vectors(source(content)) == [[1.5, 2], [3, 4]]


def test_a_comma_that_could_be_thousands_is_not_guessed(source):
    assert vectors(source('a,b\n"1,234",2\n3,4\n')) == ["row 2", [3, 4]]


def test_one_column_of_lists_holds_the_vectors(source, tmp_path):
    lists = [[1.0, 2.0], [3.0], None, [4.0, None], [5.0, 6.0]]
    pq.write_table(pa.table({"year": [2020] * 5, "embedding": lists}), tmp_path / "a.parquet")
    opened = open_source(tmp_path / "a.parquet", ReadOptions())
    assert vectors(opened) == [[1, 2], "row 2", "row 3", "row 4", [5, 6]]
    assert vectors(source('text,v\nhi,"[1, 2]"\n', numeric=True)) == [[1, 2]]
