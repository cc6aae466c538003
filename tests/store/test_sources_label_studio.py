import json

import pytest

from fewlabel_models.errors import InvalidInput
from fewlabel_store.files.sources import ReadOptions, open_source
from tests import samples
from tests.answers import label_of


@pytest.fixture
def source(tmp_path):
    def open_export(tasks, **options):
        (tmp_path / "export.json").write_text(json.dumps(tasks))
        return open_source(tmp_path / "export.json", ReadOptions(**options))

    return open_export


def annotation(who, cancelled=False, **answers):
    result = [
        {"from_name": name, "to_name": "t", "type": "choices", "value": {"choices": choices}}
        for name, choices in answers.items()
    ]
    return {"completed_by": who, "was_cancelled": cancelled, "result": result}


def task(number, text, *annotations):
    prediction = annotation(None, intent=["guess"])
    return {
        "id": number,
        "data": {"body": text},
        "annotations": annotations,
        "predictions": [prediction],
    }


def opinions(source):
    return [
        (record.input, label_of(record), record.answer and record.answer.annotator)
        for record in source
    ]


def test_each_annotation_that_stands_is_a_record(source):
    ann = {"id": 2, "email": "ann@example.com"}
    opened = source(
        [
            task(7, "a", annotation(1, intent=["x"]), annotation(ann, intent=["y"])),
            task(8, "b", annotation(1, cancelled=True, intent=["x"]), annotation(1)),
            task(9, "c"),
        ]
    )
    assert opinions(opened) == [
        ("a", "x", "1"),
        ("a", "y", "ann@example.com"),
        ("b", None, None),
        ("c", None, None),
    ]
    first = next(iter(opened))
    assert (opened.total, first.id, first.metadata) == (4, None, {"label_studio_task": 7})


def test_the_users_own_id_is_kept_and_a_label_in_the_data_is_not_an_answer(source):
    data = {"id": "007", "text": "a", "label": "old"}
    tasks = [{"id": 1, "data": data, "annotations": [annotation(1, intent=["x"])]}]
    answered, unanswered = source([*tasks, {"id": 2, "data": data, "annotations": []}])
    assert (answered.id, label_of(answered), answered.metadata["data.label"]) == ("007", "x", "old")
    assert label_of(unanswered) is None


def test_several_choices_are_tags_unless_the_task_takes_one_class(source):
    tasks = [
        task(1, "a", annotation(1, intent=["x", "y"])),
        {"id": 2, "data": 5, "annotations": []},
        task(3, "c", annotation(1, intent=["x"])),
    ]
    several, malformed, good = source(tasks, task_kind="class")
    assert "multi-label" in several.reason
    assert (malformed.where, label_of(good)) == ("row 2", "x")
    several, _, good = source(tasks)
    assert (label_of(several), label_of(good)) == (["x", "y"], ["x"])


def test_a_prediction_is_a_label_only_once_a_person_has_seen_it(source):
    copied = annotation(1, intent=["x"]) | {"parent_prediction": 4, "lead_time": None}
    opened = source([task(1, "a", copied), task(2, "b", copied | {"lead_time": 1.5})])
    assert opinions(opened) == [("a", None, None), ("b", "x", "1")]


@pytest.mark.parametrize("route", ["/data/", "/storage-data/uploaded/?filepath="])
def test_an_upload_is_found_under_the_name_that_it_had_before(source, tmp_path, route):
    (tmp_path / "néw (2).png").write_bytes(samples.picture("red", 0))
    [record] = source([task(1, f"{route}upload/2/c213b463-n%C3%A9w_2.png")])
    assert record.path == "néw (2).png"


def test_several_questions_need_the_label_column(source):
    tasks = [task(1, "a", annotation(1, intent=["x"], mood=["glad"]))]
    with pytest.raises(InvalidInput, match=r"intent, mood.*--label-column"):
        source(tasks)
    assert opinions(source(tasks, label_column="mood")) == [("a", "glad", "1")]


def test_the_flat_export_finds_its_control_by_position(source):
    tail = {"annotation_id": 4, "created_at": "2024", "updated_at": "2024", "lead_time": 2.1}
    data = {"text": "a", "site": "web", "id": 7}
    first, second, skipped, several = source(
        [
            {**data, "intent": "x", "annotator": 1, **tail},
            {**data, "intent": "y", "annotator": 2, **tail},
            {**data, "annotator": 3, **tail},
            {**data, "intent": {"choices": ["x", "y"]}, "annotator": 1, **tail},
        ],
        task_kind="class",
    )
    assert opinions([first, second, skipped]) == [
        ("a", "x", "1"),
        ("a", "y", "2"),
        ("a", None, None),
    ]
    assert first.metadata == {"site": "web", "label_studio_task": 7}
    assert "multi-label" in several.reason
