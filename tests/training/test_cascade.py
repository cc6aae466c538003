"""The student that answers easy inputs, against the same head without it."""

import io
import shutil

import numpy as np
import onnx
import pytest
import torch
import transformers
from PIL import Image
from sklearn.linear_model import Ridge

import fewlabel
from fewlabel_learning.versions.served import ServedModel
from fewlabel_models.cascade.gate import LOSS, Cascade
from fewlabel_models.cascade.glance import glance_of
from fewlabel_models.cascade.tokens import TokenStudent, token_embeddings
from fewlabel_models.geometry.neighbours import unit
from fewlabel_models.heads.linear import LinearHead
from fewlabel_models.modalities.preprocessing import Prepared
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_store.items import catalog
from fewlabel_store.items.erasure import delete_items
from fewlabel_store.project import Project
from fewlabel_training.backbones.pretrained import export_backbone, load_backbone
from tests import samples
from tests.conftest import trained
from tests.servers import serving
from tests.small_pools import in_memory
from tests.tiny_backbones import image_backbone, siglip_backbone, text_backbone

TEXTS = [text for text, _ in samples.tickets(400, seed=5)]
PICTURES = [samples.picture(each, 900 + at) for at, each in enumerate([*samples.COLOURS] * 4)]


@pytest.fixture(scope="module")
def project(tmp_path_factory, tiny_text_backbone):
    folder = tmp_path_factory.mktemp("cascade")
    return trained(
        folder / "project", samples.ticket_csv(folder / "a.csv", 2000, 30), tiny_text_backbone
    )


def guesses(student, texts):
    return student.guess([Prepared(np.array([each])) for each in texts])


def test_the_student_is_a_ridge_regression_on_common_tokens_and_pairs():
    random = np.random.default_rng(0)
    texts = [random.choice(5, 4, replace=False) for _ in range(200)]
    pairs = [np.eye(25)[5 * each[:-1] + each[1:]].sum(axis=0) / 2 for each in texts]
    bags, vectors = np.c_[np.eye(5)[texts].sum(axis=1), pairs] / 2, random.normal(size=(200, 3))
    expected = Ridge(0.3, fit_intercept=False).fit(bags, vectors).predict(bags)
    student = TokenStudent.fit(texts, vectors.astype("f4"), np.zeros((0, 0)))
    assert guesses(student, texts) == pytest.approx(expected, abs=5e-3)
    rare = TokenStudent.fit([*texts[1:], np.array([99, 98])], vectors, np.zeros((0, 0)))
    assert len(rare.tokens) == 5 + 20


def test_a_token_that_the_pool_lacks_means_what_its_embedding_says():
    random = np.random.default_rng(0)
    embeddings, turn = random.normal(size=(31, 4)).astype("f4"), random.normal(size=(4, 6))
    texts = [random.choice(30, 5, replace=False) for _ in range(2000)]
    vectors = (embeddings[texts].sum(axis=1) @ turn).astype("f4")
    new, mostly_new = [1, 2, 3, 4, 30], [1, 30]
    found = guesses(TokenStudent.fit(texts, vectors, embeddings), [new, mostly_new])
    assert found[0] == pytest.approx(embeddings[new].sum(axis=0) @ turn, abs=0.05)
    assert not found[1].any()


def test_the_embeddings_are_read_from_an_int8_graph(project, tiny_text_backbone):
    encoder = ServedModel(Project(project)).current().bundle.encoder
    model = transformers.AutoModel.from_pretrained(tiny_text_backbone)
    found = token_embeddings(onnx.load(encoder.files[1]).graph)
    assert encoder.spec.precision == "int8"
    assert found == pytest.approx(model.get_input_embeddings().weight.detach().numpy(), abs=0.03)


@pytest.mark.parametrize("noise", [0.05, 0.15, 0.25])
def test_the_gate_loses_no_more_than_its_budget_on_new_items(noise):
    random = np.random.default_rng(0)
    head = LinearHead(30 * np.eye(4, 3, dtype="f4"), np.zeros(3, "f4"))
    vectors = unit(np.eye(4)[random.integers(3, size=62_000)] + random.normal(0, 0.3, (62_000, 4)))
    guessed = (vectors + random.normal(0, noise, vectors.shape)).astype("f4")
    truth = (head.logits(vectors) + random.gumbel(size=(len(vectors), 3))).argmax(axis=1)
    cascade = Cascade.fit(None, head, guessed[:2000], vectors[:2000], 0.25)
    served = head.predict(cascade.instead(guessed, vectors))
    assert np.mean(head.predict(vectors) == truth) - np.mean(served == truth) < 2 * LOSS
    assert Cascade.fit(None, head, random.permutation(guessed[:2000]), vectors[:2000], 0.25) is None


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_class_does_not_bear_the_whole_loss(seed):
    random = np.random.default_rng(seed)
    head, rare = LinearHead(9 * np.eye(3, 2, dtype="f4"), np.zeros(2, "f4")), np.arange(42_000) % 50
    vectors = unit(np.eye(3)[(rare == 0) * 1] + random.normal(0, 0.1, (len(rare), 3)))
    guessed = vectors + random.normal(0, 0.3, vectors.shape) + [0.6, 0, 0] * (rare == 0)[:, None]
    cascade = Cascade.fit(None, head, guessed[:2000], vectors[:2000], 0.25)
    assert head.predict(cascade.instead(guessed, vectors))[rare == 0].mean() > 0.95


def test_it_keeps_the_full_models_answers_and_hands_over_what_is_new(project):
    bundle = ServedModel(Project(project)).current().bundle
    taken, _ = bundle.cascade.answers(
        bundle.cascade.student.guess(list(map(bundle.encoder.prepare, TEXTS)))
    )
    assert taken.mean() == pytest.approx(bundle.manifest.cascade.share, abs=0.1)
    full, quick = (bundle.classify(each.embed(TEXTS)) for each in (bundle.encoder, bundle.reader))
    assert np.mean(full.answer == quick.answer) >= 0.99
    assert quick.certainty.mean() == pytest.approx(full.certainty.mean(), abs=0.01)
    assert bundle.classify(bundle.reader.embed(samples.recipes(50))).unfamiliar.all()


def test_every_path_gives_one_answer_alone_or_in_a_batch(project, cli, tmp_path):
    copy = shutil.copytree(project, tmp_path / "copy")
    cli("models", "export", "bundle", "-p", copy)
    model = fewlabel.Model(tmp_path / "bundle")
    together = model.predict(TEXTS)
    assert together[:40] == [model.predict(each)[0] for each in TEXTS[:40]]
    with serving(project=copy) as server, fewlabel.Client(server.url) as client:
        assert client.predict(TEXTS) == together
        assert client.drift().state == "steady"
        (line,) = (
            e for e in server.get("/metrics").text.splitlines() if e.startswith("fewlabel_student")
        )
        assert 100 < float(line.split()[1]) < 400
    cli("train", "--no-cascade", "-p", copy)
    assert ServedModel(Project(copy)).current().bundle.cascade is None


@pytest.mark.parametrize("layout", ["dinov2", "vit", "siglip"])
def test_a_glance_is_the_backbones_own_vector_for_a_smaller_image(tmp_path, layout):
    folder = tmp_path / "backbone"
    if layout == "siglip":
        siglip_backbone(text_backbone(folder, []), side=40)
    else:
        image_backbone(folder, layout)
    export_backbone(str(folder), in_memory("image", PICTURES), tmp_path / "e", precision="fp32")
    glance = glance_of(encoder := Encoder.load(tmp_path / "e"), encoder.folder)
    pixels = torch.tensor(np.concatenate([encoder.prepare(each).tensor for each in PICTURES]))
    small = torch.nn.functional.interpolate(pixels, 16, mode="bicubic", antialias=True)
    with torch.no_grad():
        expected = unit(load_backbone(str(folder), "image", 16)[0].eval()(small).numpy())
    assert glance.embed(PICTURES) == pytest.approx(expected, abs=0.01)


def test_images_have_a_cascade_on_every_path(tmp_path, cli):
    pictures = samples.picture_folder(tmp_path / "pictures", 800, labeled=30)
    folder = trained(tmp_path / "project", pictures, image_backbone(tmp_path / "backbone"))
    model = ServedModel(project := Project(folder)).current()
    bundle, new = model.bundle, PICTURES * 2
    assert bundle.manifest.cascade.share > 0.5
    full, quick = (bundle.classify(each.embed(new)) for each in (bundle.encoder, bundle.reader))
    assert quick.answer.tolist() == full.answer.tolist()
    assert quick.certainty.tolist() != full.certainty.tolist()
    Image.new("RGB", (32, 32), "white").save(blank := io.BytesIO(), "PNG")
    assert bundle.classify(bundle.reader.embed([blank.getvalue()])).unfamiliar.all()

    rows = np.arange(20)
    stored = list(catalog.inputs(project, rows).values())
    assert model.as_served(rows) == pytest.approx(bundle.reader.embed(stored), abs=1e-5)
    (glances,) = folder.glob("vectors/*-glance.*.f32")
    delete_items(project, [catalog.describe(project.task(), [0])[0].id])
    assert not np.fromfile(glances, "f4", 64).any()

    cli("models", "export", "bundle", "-p", folder)
    exported = fewlabel.Model(tmp_path / "bundle")
    together = exported.predict(new)
    assert together == [exported.predict(each)[0] for each in new]
    with serving(bundle=tmp_path / "bundle") as server, fewlabel.Client(server.url) as client:
        assert client.predict(new) == together
