"""The ML-backend protocol, with bodies shaped like those of Label Studio 1.23."""

import itertools

import pytest

from fewlabel_models.errors import InvalidInput, TooLarge, Unavailable
from fewlabel_service.integrations.label_studio.config import find_questions
from fewlabel_service.integrations.label_studio.images import Images, file_route
from fewlabel_service.settings import ServiceSettings
from fewlabel_store.files.annotations import Annotation
from fewlabel_store.items import catalog
from fewlabel_store.project import Project
from tests import samples
from tests.answers import label_of
from tests.studio import Studio

NUMBERS = itertools.count(1)


def config(tag, choices):
    listed = "".join(f'<Choice value="{name}"/>' for name in choices)
    question = f'<Choices name="topic" toName="shown">{listed}</Choices>'
    return f'<View><{tag} name="shown" value="${tag.lower()}"/>{question}</View>'


TEXT, IMAGE = config("Text", ["Billing", "shipping", "login"]), config("Image", samples.COLOURS)


def result(*choices):
    names = {"from_name": "topic", "to_name": "shown"}
    return [names | {"type": "choices", "value": {"choices": list(choices)}}]


def predict(server, datas, xml=TEXT):
    tasks = [{"id": at, "data": data} for at, data in enumerate(datas)]
    return server.call("/label-studio/predict", tasks=tasks, label_config=xml)["results"]


def hook(server, action, xml=TEXT, made="2027-01-01T10:00:00Z", status=201, **payload):
    project = {"id": 1, "label_config": xml, "created_at": made}
    body = {"action": action, "project": project, **payload}
    reply = server.post("/label-studio/webhook", json=body)
    assert reply.status_code == status, reply.text
    return reply.json()


def annotated(data, *choices, **fields):
    number = next(NUMBERS)
    annotation = {"id": number, "task": number, "completed_by": 4, "result": result(*choices)}
    return {"annotation": annotation | fields, "task": {"id": number, "data": data}}


def stored(server):
    """Read from the disk, not from the server."""
    project = Project(server.project)
    found = {item.id: item for page in catalog.pages(project.task()) for item in page}
    project.close()
    return found


def unlabeled(server, split):
    return [item for item in stored(server).values() if item.split == split and not item.answer]


def test_connecting_needs_the_key_as_a_basic_password(texts):
    assert texts.get("/label-studio/health").json()["status"] == "UP"
    version = texts.call("/refit")["model_version"]
    assert texts.call("/label-studio/setup", project="1.1", schema=TEXT)["model_version"] == version
    for auth, status in [(("anyone", "wrong"), 401), (("anyone", "limited"), 403)]:
        assert texts.post("/label-studio/webhook", json={}, auth=auth).status_code == status
    assert texts.log().count("webhook lacks the API key") == 1


def test_each_task_gets_one_entry_in_label_studios_spelling(texts):
    version = texts.call("/refit")["model_version"]
    text = "refund invoice payment"
    first, blank, unnamed = predict(texts, [{"text": text}, {"text": ""}, {"$undefined$": text}])
    score = pytest.approx(texts.call("/predict", inputs=[text])["predictions"][0]["confidence"])
    assert first == unnamed
    assert first == {"model_version": version, "score": score, "result": result("Billing")}
    assert blank == []
    assert predict(texts, [{"text": text}], config("Text", ["login", "other"])) == [[]]


def test_reserved_items_get_no_prediction(texts):
    shown = [unlabeled(texts, split)[0] for split in ("validation", "test", "pool")]
    entries = predict(texts, [{"text": item.text} for item in shown])
    assert [bool(entry) for entry in entries] == [False, False, True]


def test_an_annotation_is_stored_updated_cancelled_and_deleted(texts):
    item = unlabeled(texts, "pool")[0]
    event = annotated({"text": item.text}, "login")

    def after(action, **changes):
        hook(texts, action, **event | {"annotation": event["annotation"] | changes})
        return label_of(stored(texts)[item.id])

    assert after("ANNOTATION_CREATED") == "login"
    assert hook(texts, "ANNOTATION_CREATED", **event)["result"]["stored"] == 0
    assert stored(texts)[item.id].answer.annotator == "label-studio:4"
    assert after("ANNOTATION_UPDATED", result=result("Billing")) == "billing"
    assert after("ANNOTATION_UPDATED", was_cancelled=True) is None
    assert after("ANNOTATION_UPDATED") == "login"
    assert after("ANNOTATION_UPDATED", result=result("login", "shipping")) is None
    assert after("ANNOTATION_UPDATED") == "login"
    assert after("ANNOTATION_DELETED") is None


def test_a_deletion_withdraws_only_its_own_annotation(texts):
    item = unlabeled(texts, "pool")[0]
    events = [annotated({"text": item.text}, "login") for _ in range(2)]
    for event in events:
        hook(texts, "ANNOTATION_CREATED", **event)
    first, second = ([{"id": event["annotation"]["id"]}] for event in events)
    hook(texts, "ANNOTATIONS_DELETED", annotations=first)
    hook(texts, "ANNOTATIONS_DELETED", annotations=second, made="another installation")
    assert label_of(stored(texts)[item.id]) == "login"
    hook(texts, "ANNOTATIONS_DELETED", annotations=second)
    assert not stored(texts)[item.id].answer


def test_unknown_tasks_join_the_pool_and_a_clashing_id_labels_nothing_else(texts):
    other = unlabeled(texts, "pool")[0].id
    datas = [{"text": f"parcel courier {at}", "id": f"new{at}"} for at in range(40)]
    events = [annotated(data, "shipping") for data in [*datas, {"text": "truck", "id": other}]]
    both = {key: [event[key] for event in events] for key in ("annotation", "task")}
    assert hook(texts, "ANNOTATIONS_CREATED", **both)["result"]["added"] == 41
    now = stored(texts)
    assert {(now[data["id"]].split, label_of(now[data["id"]])) for data in datas} == {
        ("pool", "shipping")
    }
    assert not now[other].answer
    [[hit]] = texts.call("/search", inputs=["truck"], k=1)["results"]
    assert (hit["text"], hit["label"]) == ("truck", "shipping")


def test_a_task_that_shows_one_of_an_items_joined_columns_labels_that_item(texts):
    texts.call("/items", items=[{"id": "joined", "input": "late box\nmy parcel is late"}])
    data = {"id": "joined", "text": "my parcel is late"}
    assert not hook(texts, "ANNOTATION_CREATED", **annotated(data, "shipping"))["result"]["added"]
    assert label_of(stored(texts)["joined"]) == "shipping"


def test_predictions_copied_in_bulk_are_not_a_persons_labels(texts):
    item = unlabeled(texts, "pool")[0]
    event = annotated({"text": item.text}, "login", parent_prediction=3, lead_time=None)
    hook(texts, "ANNOTATIONS_CREATED", annotation=[event["annotation"]], task=[event["task"]])
    assert not stored(texts)[item.id].answer


def test_other_events_are_acknowledged_and_a_bad_one_says_why(texts):
    assert hook(texts, "TASKS_DELETED", status=200, tasks=[{"id": 1}])["status"] == "ignored"
    event = annotated({"text": "refund"}, "billing")
    for xml, cause in [(IMAGE, "whole text"), ("<View", "not XML")]:
        refused = hook(texts, "ANNOTATION_CREATED", xml, status=400, **event)
        assert cause in refused["error"]["message"]


def test_the_question_with_our_classes_is_picked_and_aliases_are_resolved():
    xml = """<View><Text name="a" value="$subject line"/><Text name="b" value="Re: $mail.body"/>
        <Choices name="mood" toName="a"><Choice value="angry"/></Choices>
        <Choices name="topic" toName="a,b"><Choice value="Billing" alias="b"/></Choices></View>"""
    question = find_questions(xml, "text", ["label"], ["billing"])["label"]
    assert question.answer(Annotation(result=result("b")), "class") == "Billing"
    assert question.shown({"subject line": "Hi", "mail": {"body": "$5"}}) == "Hi\nRe: $5"


def test_an_uploaded_image_is_predicted_and_labeled(images, studio):
    studio.files["/data/upload/1/a%20b.png"] = samples.picture("blue", 900)
    data = {"image": "/data/upload/1/a b.png", "id": "uploaded"}
    found, missing = predict(images, [data, {"image": "/data/upload/1/gone.png"}], IMAGE)
    assert (found["result"], missing) == (result("blue"), [])
    hook(images, "ANNOTATION_CREATED", IMAGE, **annotated(data, "blue"))
    assert label_of(stored(images)["uploaded"]) == "blue"


def test_no_task_setup_or_redirect_leads_to_another_host(images, studio):
    with Studio() as other:
        elsewhere = f"{other.url}/data/upload/1/a.png"
        studio.files["/data/upload/1/moved.png"] = elsewhere
        images.call("/label-studio/setup", hostname=other.url, access_token="theirs")
        addresses = [elsewhere, elsewhere.removeprefix("http:"), "/data/upload/1/moved.png"]
        assert predict(images, [{"image": each} for each in addresses], IMAGE) == [[], [], []]
        event = annotated({"image": elsewhere}, "red")
        refused = hook(images, "ANNOTATION_CREATED", IMAGE, status=400, **event)
        assert other.requests == []
    assert "not a file on the configured Label Studio" in refused["error"]["message"]


@pytest.mark.parametrize(
    ("address", "route"),
    [
        ("upload/1/a.png", "/data/upload/1/a.png"),
        ("/ls/data/upload/1/a.png?x=1", "/data/upload/1/a.png"),
        ("http://studio.test/ls/data/upload/1/a.png", "/data/upload/1/a.png"),
        ("/storage-data/uploaded/?filepath=upload/1/a.png", "/data/upload/1/a.png"),
        ("/data/local-files/?d=cats/a%26b.png", "/data/local-files/?d=cats/a%26b.png"),
    ],
)
def test_each_way_of_naming_a_file_gives_its_route(address, route):
    assert file_route(address, "http://studio.test/ls") == route


@pytest.mark.parametrize(
    "address",
    ["/api/projects", "/data/upload/%2e%2e/%2e%2e/api/projects", "s3://bucket/a.png", "http://["],
)
def test_only_label_studios_file_routes_are_asked_for(address):
    with pytest.raises(InvalidInput, match="no other address"):
        file_route(address, "http://studio.test/")


def fetcher(studio, token=Studio.LEGACY_TOKEN, **limits):
    return Images(ServiceSettings(label_studio_url=studio.url, label_studio_token=token, **limits))


def test_an_expired_access_token_is_renewed_and_a_wrong_token_is_named(studio):
    studio.files[path := "/data/upload/1/small"] = b"pixels"
    with fetcher(studio, Studio.PERSONAL_TOKEN) as source:
        before, studio.access = source.fetch(path), "second"
        assert before == source.fetch(path) == b"pixels"
    for wrong in ("ffff", "a.wrong.token"):
        with fetcher(studio, wrong) as source, pytest.raises(Unavailable, match="refused the tok"):
            source.fetch(path)


def test_a_download_is_bounded_in_size_and_time(studio):
    studio.files |= {"/data/upload/large": bytes(2**20 + 1), "/data/upload/slow": [b"."] * 100}
    with fetcher(studio, max_body_mb=1) as source, pytest.raises(TooLarge, match="over 1 MB"):
        source.fetch("/data/upload/large")
    impatient = fetcher(studio, label_studio_seconds=0.2)
    with impatient as source, pytest.raises(Unavailable, match="Timeout"):
        source.fetch("/data/upload/slow")
