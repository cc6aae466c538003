"""`Client` against running servers, and `Model` against `Client`."""

import io
import json
import subprocess
import sys
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
from PIL import Image

import fewlabel
from fewlabel import Client, Model, NewItem
from fewlabel.client import connection
from fewlabel.client.inputs import listed_inputs
from fewlabel_models.modalities.inputs import modality_of
from tests import samples

TEXTS = [text for text, _ in samples.tickets(120, seed=21)]


class Network(httpx.HTTPTransport):
    """Records what is posted. `faults` stand in for the next posts: each gets `send`, to call."""

    def __init__(self, *faults):
        super().__init__()
        self.faults, self.posted = list(faults), []

    def handle_request(self, request):
        def send():
            return httpx.HTTPTransport.handle_request(self, request)

        if request.method != "POST":
            return send()
        self.posted.append(request)
        return self.faults.pop(0)(send) if self.faults else send()


def delivered(send):
    return send()


def reply_lost(send):
    send().read()
    raise httpx.ReadError("reset")


def refused(_):
    raise httpx.ConnectError("refused")


def answered(status, code="overloaded", **headers):
    body = {"error": {"code": code, "message": "Not now."}}
    return lambda _: httpx.Response(status, json=body, headers=headers)


@pytest.fixture
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr(connection, "time", SimpleNamespace(sleep=asked.append))
    return asked


def served_bundle(client, server):
    return Model(server.project / "versions" / client.refit().model_version)


def test_importing_the_package_and_the_command_line_loads_nothing_heavy():
    code = "import sys, fewlabel.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"numpy", "httpx", "pydantic", "PIL", "onnxruntime"}.isdisjoint(loaded)


def test_sending_any_kind_loads_no_runtime_and_leaves_pillows_limits_alone():
    code = (
        "import sys, PIL.Image; before = PIL.Image.MAX_IMAGE_PIXELS; from fewlabel import Client;"
        "from fewlabel_models.modalities.modality import file_modalities; file_modalities();"
        "print(PIL.Image.MAX_IMAGE_PIXELS == before, *sys.modules)"
    )
    same, *loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert same == "True"
    assert {"tokenizers", "onnxruntime", "pi_heif"}.isdisjoint(loaded)


def test_the_client_and_the_bundle_give_the_same_answers(texts):
    client, inputs = Client(texts.url, "key"), [*TEXTS, "refund " * 9000]
    model = served_bundle(client, texts)
    remote, local = client.predict(inputs, top_k=2), model.predict(iter(inputs), top_k=2)
    for there, here in zip(map(asdict, remote), map(asdict, local), strict=True):
        assert there.pop("probabilities") == pytest.approx(here.pop("probabilities"), abs=1e-5)
        assert there == pytest.approx(here, abs=1e-5)
    assert [each.truncated for each in remote] == [False] * 120 + [True]
    assert np.array_equal(client.embed(inputs).vectors, model.embed(inputs).vectors)
    assert client.embed([]).vectors.shape == model.embed([]).vectors.shape == (0, model.dimensions)
    assert [each.label for each in client.predict("refund invoice payment")] == ["billing"]


def test_batches_respect_the_servers_count_and_size_with_the_inference_key(texts):
    network = Network()
    client = Client(texts.url, "limited", transport=network)
    assert len(client.embed(TEXTS + ["parcel " * 15_000] * 3).vectors) == 123
    assert [len(json.loads(each.content)["inputs"]) for each in network.posted] == [50, 50, 22, 1]


@pytest.mark.parametrize("bad", ["  ", None, b"bytes"])
def test_a_bad_input_is_named_by_its_place_in_the_call(texts, bad):
    client = Client(texts.url, "key")
    for each in (client, served_bundle(client, texts)):
        with pytest.raises(fewlabel.InvalidInput, match=r"^inputs\[107\]: "):
            each.predict([*TEXTS[:107], bad])


def test_errors_carry_the_servers_status_code_and_message(texts):
    with pytest.raises(fewlabel.NotFound, match="'nobody'") as missing:
        Client(texts.url, "key").label({"nobody": "billing"})
    with pytest.raises(fewlabel.FewlabelError, match="inference key") as forbidden:
        Client(texts.url, "limited").status()
    assert (missing.value.status, missing.value.code) == (404, "not_found")
    assert (forbidden.value.status, forbidden.value.code) == (403, "forbidden")


def test_retries_wait_as_long_as_the_server_asks(texts, waits):
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=50), usegmt=True)
    faults = [answered(429, **{"Retry-After": "7"}), answered(503, **{"Retry-After": date})]
    client = Client(texts.url, "key", transport=Network(*faults, reply_lost, refused))
    assert len(client.predict(["refund"])) == 1
    assert [7 <= waits[0] < 9, 20 < waits[1] < 63, 2 <= waits[2] < waits[3]] == [True] * 3


def test_retries_end_and_a_mistake_is_not_retried(texts, waits):
    network = Network(*[answered(429)] * 3)
    client = Client(texts.url, "key", retries=2, transport=network)
    with pytest.raises(fewlabel.Unavailable, match="Not now"):
        client.embed(["refund"])
    with pytest.raises(fewlabel.InvalidInput, match="empty"):
        client.embed([""])
    assert (len(network.posted), len(waits)) == (4, 2)


def test_a_lost_reply_never_undoes_or_leases_twice(texts, waits):
    network = Network(
        reply_lost, delivered, refused, answered(429), reply_lost, delivered, reply_lost
    )
    client = Client(texts.url, "key", annotator="unlucky", transport=network)
    before = client.status().labeled
    assert client.label({"t300": "billing", "t301": "shipping"}).unchanged == 2
    assert client.undo() == "t301"
    with pytest.raises(fewlabel.Unavailable, match="may have been carried out"):
        client.next_to_label(3)
    assert (client.status().labeled, client.release()) == (before + 1, 3 + 1)  # And the undone.


def test_one_call_never_mixes_encoders(texts):
    def from_an_older_encoder(send):
        reply = json.loads(send().read())
        zeros = [samples.b64(bytes(4))] * len(reply["embeddings"])
        return httpx.Response(200, json=reply | {"encoder_version": "old", "embeddings": zeros})

    client = Client(texts.url, "key", transport=Network(from_an_older_encoder))
    found = client.embed(TEXTS)
    assert found.encoder_version == client.model().encoder_version
    assert np.array_equal(found.vectors, client.embed(TEXTS).vectors)
    with pytest.raises(fewlabel.Conflict, match="cannot be compared"):
        client.embed(TEXTS, encoder_version="old")


def test_a_labeling_round_trip(texts):
    with Client(texts.url, "key", annotator="ana", batch_size=2) as client:
        client.add_class("baking", "recipes")
        new = [NewItem(f"oven {w}", w, "baking", metadata={"by": "ana"}) for w in ("salt", "pan")]
        added = client.add([*new, "whisk eggs", new[0]])
        assert (added.ids[:2], added.added, added.duplicates) == (["salt", "pan"], 3, 1)
        [hits] = client.search(ids="salt", metadata={"by": "ana"})
        assert [(hit.id, hit.label) for hit in hits] == [("pan", "baking")]
        assert client.search(["whisk eggs"], k=1)[0][0].id == added.ids[2]

        first, second, _ = client.next_to_label(3, purpose="train").items
        assert client.label({first.id: samples.topic_of(first.text)}).stored == 1
        assert (client.skip(second.id), client.undo(), client.release()) == (1, second.id, 2)

        assert "cakes" in [each.name for each in client.rename_class("baking", "cakes")]
        assert client.delete(added.ids) == 3
        assert client.merge_class("cakes", "billing") == client.classes()
        assert sorted(client.status().classes) == sorted(samples.TOPICS)


def test_a_dispute_is_listed_until_it_is_settled(texts):
    ana, ben = (Client(texts.url, "key", annotator=name) for name in ("ana", "ben"))
    ana.label({"t402": "billing"})
    assert ben.label({"t402": None}).disputed == 1
    [dispute] = ana.review().disputes
    assert (dispute.id, dispute.opinions) == ("t402", {"ana": "billing", "ben": None})
    ana.label({"t402": "billing"}, settle=True)
    assert ana.review().disputes == []


def test_drift_and_the_report_describe_the_served_model(texts):
    client = Client(texts.url, "key")
    version = client.refit().model_version
    client.predict(TEXTS)
    assert client.drift().window >= len(TEXTS)
    assert client.report()["model_version"] == version


def test_an_image_is_the_same_as_a_path_bytes_or_pil_image(images, tmp_path):
    upright = Image.open(io.BytesIO(samples.picture("green", 77)))
    exif = Image.Exif()
    exif[0x0112] = 6
    upright.rotate(90).save(path := tmp_path / "turned.png", exif=exif)
    forms = [path, str(path), path.read_bytes(), Image.open(path), upright, upright.convert("CMYK")]
    client = Client(images.url, "key")
    for each in (client, served_bundle(client, images)):
        vectors = each.embed(forms).vectors
        assert (vectors == vectors[0]).all()
        assert each.predict(upright)[0].label == "green"
        with pytest.raises(fewlabel.InvalidInput, match=r"inputs\[1\]: Cannot read the image"):
            each.embed([path, tmp_path / "missing.png"])
    assert Image.open(io.BytesIO(client.image(client.add(path).ids[0], size=16))).size == (16, 16)


def test_a_file_is_never_sent_to_a_text_model(texts, tmp_path):
    (path := tmp_path / "notes.txt").write_text("refund")
    with pytest.raises(fewlabel.InvalidInput, match="reads texts"):
        Client(texts.url, "key").embed([path])


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (np.asfortranarray([[1, 2], [3, 4]]), [[1, 2], [3, 4]]),
        (np.float32([1, 2]), [[1, 2]]),
        ([1, 2.5], [[1, 2.5]]),
        ([(1, 2)], [[1, 2]]),
    ],
)
def test_vectors_arrive_as_rows(given, expected):
    rows = [modality_of("vector").from_python(each) for each in listed_inputs("vector", given)]
    assert json.loads(connection.to_json(rows)) == expected
