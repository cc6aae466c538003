"""Predict, embed and search, as a client of a running server."""

import base64
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest

from tests import samples
from tests.servers import serving


@pytest.fixture(scope="module")
def texts(text_template, tmp_path_factory):
    project = shutil.copytree(text_template, tmp_path_factory.mktemp("served") / "project")
    with serving(project=project, max_body_mb=1, max_inputs=100) as server:
        server.project = project
        yield server


@pytest.fixture(scope="module")
def images(image_template, tmp_path_factory):
    project = shutil.copytree(image_template, tmp_path_factory.mktemp("served") / "project")
    with serving(project=project) as server:
        yield server


def test_new_tickets_get_their_topics(texts):
    inputs, topics = zip(*samples.tickets(30, seed=9), strict=True)
    predictions = texts.call("/predict", inputs=inputs)["predictions"]
    assert [each["label"] for each in predictions] == list(topics)
    for each in predictions:
        assert sum(each["probabilities"].values()) == pytest.approx(1, abs=1e-5)
        assert each["probabilities"][each["label"]] == each["confidence"]


def test_top_k_keeps_the_likeliest_classes(texts):
    full, two = (
        texts.call("/predict", inputs=["refund late parcel"], top_k=k)["predictions"][0]
        for k in (None, 2)
    )
    assert list(two["probabilities"].values()) == sorted(full["probabilities"].values())[:0:-1]


def test_the_head_file_gives_the_served_probabilities_in_onnxruntime(texts):
    inputs = ["refund late parcel", "my password"]
    embeddings = np.array(texts.call("/embed", inputs=inputs)["embeddings"], np.float32)
    reply = texts.call("/predict", inputs=inputs)
    head = texts.project / "versions" / reply["model_version"] / "head.onnx"
    expected = onnxruntime.InferenceSession(head).run(None, {"embeddings": embeddings})[0]
    served = [[p["probabilities"][n] for n in sorted(samples.TOPICS)] for p in reply["predictions"]]
    np.testing.assert_allclose(served, expected, atol=1e-5)


def test_a_text_gets_the_same_unit_vector_alone_in_company_and_as_base64(texts):
    alone = texts.call("/embed", inputs=["late parcel"])["embeddings"][0]
    together = texts.call(
        "/embed", inputs=["refund " * 9000] + ["tax " * 90] * 30 + ["late parcel"]
    )
    packed = texts.call("/embed", inputs=["late parcel"], encoding="base64")["embeddings"][0]
    assert together["embeddings"][-1] == alone
    assert together["truncated"] == [True] + [False] * 31
    assert np.array_equal(np.frombuffer(base64.b64decode(packed), "<f4"), np.float32(alone))
    assert np.linalg.norm(alone) == pytest.approx(1, abs=1e-5)


def test_an_app_that_expects_another_encoder_is_refused(texts):
    version = texts.call("/embed", inputs=["a"])["encoder_version"]
    assert texts.call("/embed", inputs=["a"], encoder_version=version)["embeddings"]
    refused = texts.post("/embed", json={"inputs": ["a"], "encoder_version": "other"})
    assert (refused.status_code, refused.json()["error"]["code"]) == (409, "encoder_mismatch")


def test_search_agrees_with_a_slow_loop_over_embeddings(texts):
    pool = [text for text, _ in samples.tickets(600)]
    parts = [texts.call("/embed", inputs=pool[at : at + 100]) for at in range(0, 600, 100)]
    vectors = np.vstack([part["embeddings"] for part in parts])
    expected = [f"t{at}" for at in np.argsort(-(vectors @ vectors[7]))[:6]]
    by_text = texts.call("/search", inputs=[pool[7]], k=6)["results"][0]
    by_id = texts.call("/search", ids=["t7"], k=5)["results"][0]
    assert [hit["id"] for hit in by_text] == expected
    assert [hit["id"] for hit in by_id] == expected[1:]
    assert (by_text[0]["text"], by_text[0]["label"]) == (pool[7], "shipping")


def test_search_filters_by_label_and_metadata(texts):
    found = texts.call("/search", inputs=["refund"], label="LOGIN", metadata={"channel": "web"})
    assert {hit["id"] for hit in found["results"][0]} == {"t2", "t8"}


@pytest.mark.parametrize(
    ("route", "body", "status", "cause"),
    [
        ("/predict", {"inputs": ["fine", "  "]}, 400, "inputs[1]"),
        ("/predict", {"inputs": [[1.0, 2.0]]}, 400, "reads texts"),
        ("/predict", {"inputs": ["fine", None]}, 422, "inputs[1]"),
        ("/predict", {"inputs": []}, 422, "inputs"),
        ("/predict", {"inputs": ["a"], "topk": 1}, 422, "topk"),
        ("/embed", {"inputs": ["a"] * 101}, 413, "the limit is 100"),
        ("/embed", {"inputs": ["a" * 2**20]}, 413, "over 1 MB"),
        ("/search", {"ids": ["nobody"]}, 404, "'nobody'"),
        ("/search", {"inputs": ["a"], "ids": ["t1"]}, 422, "either"),
        ("/search", {"inputs": ["a"], "label": "nope"}, 404, "no class named"),
        ("/labels", {"labels": [{"id": "t1", "label": ["a", "b"]}]}, 400, "multi-label"),
        ("/labels", {"labels": [{"id": "t1", "label": " "}]}, 422, "labels[0].label"),
        ("/next-to-label", {"strategy": "luck"}, 422, "herding"),
        ("/nowhere", {}, 404, "/docs.json"),
    ],
)
def test_a_bad_request_gets_a_4xx_that_names_the_cause(texts, route, body, status, cause):
    reply = texts.post(route, json=body)
    assert reply.status_code == status
    assert cause in reply.json()["error"]["message"]


@pytest.mark.parametrize(
    "content", [b"{", b'{"inputs": ["\\ud800"]}', b"[" * 100_000, b'{"inputs": [[NaN]]}', b"\xff"]
)
def test_broken_json_is_a_400(texts, content):
    reply = texts.post("/predict", content=content, headers={"content-type": "application/json"})
    assert (reply.status_code, reply.json()["error"]["code"]) == (400, "invalid_json")


def test_a_chunked_body_cannot_pass_the_size_limit(texts):
    chunks = (b" " * 2**16 for _ in range(17))
    reply = texts.post("/predict", content=chunks, headers={"content-type": "application/json"})
    assert reply.status_code == 413


def test_the_openapi_document_describes_the_routes(texts):
    paths = texts.get("/docs.json").json()["paths"]
    assert {"/predict", "/embed", "/search", "/next-to-label", "/labels", "/items"} <= set(paths)


def test_an_image_gets_one_answer_as_base64_data_url_and_upload(images):
    data = samples.picture("green", 999)
    inputs = [samples.b64(data), f"data:image/png;base64,{samples.b64(data)}"]
    plain, url = images.call("/predict", inputs=inputs, top_k=1)["predictions"]
    uploaded = images.post("/predict", files={"file": ("a.png", data)}, data={"top_k": "1"})
    assert plain["label"] == "green"
    assert plain == url == uploaded.json()["predictions"][0]


@pytest.mark.parametrize(
    ("bad", "cause"), [("photos/a.png", "base64"), (samples.b64(b"not an image"), "image")]
)
def test_an_undecodable_image_is_named(images, bad, cause):
    good = samples.b64(samples.picture("red", 1))
    reply = images.post("/predict", json={"inputs": [good, bad]})
    assert reply.status_code == 400
    assert reply.json()["error"]["message"].startswith("inputs[1]")
    assert cause in reply.json()["error"]["message"]


def test_an_uploaded_item_is_found_and_shown(images):
    data = samples.picture("blue", 998)
    ids = images.post("/items", files={"file": ("b.png", data)}).json()["ids"]
    hit = images.call("/search", inputs=[samples.b64(data)], k=1)["results"][0][0]
    assert [hit["id"]] == ids
    assert images.get(hit["url"]).headers["content-type"] == "image/jpeg"


def test_requests_that_share_a_run_get_what_they_would_alone(texts):
    random, tickets = np.random.default_rng(0), [text for text, _ in samples.tickets(50, seed=4)]
    asked = [
        (random.choice(["/predict", "/embed"]), random.choice(tickets, size).tolist() + blank)
        for size in (1, 1, 1, 3, 90) * 6
        for blank in ([], [], [" "])
    ]

    def ask(request):
        reply = texts.post(request[0], json={"inputs": request[1]})
        return reply.status_code, reply.json()

    alone = list(map(ask, asked))
    with ThreadPoolExecutor(24) as threads:
        assert list(threads.map(ask, asked)) == alone
    assert [status for status, _ in alone] == [200, 200, 400] * 30
    assert alone[14][1]["error"]["message"].startswith("inputs[90]: The text is empty")


def test_a_probe_asked_with_post_gets_the_usual_kind_of_error(texts):
    reply = texts.post("/readyz")
    assert (reply.status_code, reply.json()["error"]["code"]) == (405, "method_not_allowed")


def test_search_leaves_out_pretrain_only_items_with_no_adapter(cli, text_project, tmp_path):
    recipes = samples.recipes(30)
    file = samples.write_csv(tmp_path / "recipes.csv", ["text"], [[each] for each in recipes])
    cli("add", file, "--pretrain-only", "--project", text_project)
    assert cli("train", "--no-adapter", "--project", text_project, "--json").json["promoted"]
    with serving(project=text_project) as server:
        (hits,) = server.call("/search", inputs=recipes[:1], k=5)["results"]
    assert len(hits) == 5
    assert not {hit["text"] for hit in hits} & set(recipes)
