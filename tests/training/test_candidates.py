"""One `train` prepares several encoders, and each fit reads the one that suits its labels."""

import shutil

import numpy as np
import pytest
import torch
from transformers import BertModel

from fewlabel import Client, Conflict, Model
from fewlabel_learning.fitting.settings import TrainSettings
from fewlabel_learning.status import status
from fewlabel_learning.versions.export import export_bundle
from fewlabel_learning.versions.refits import refit
from fewlabel_learning.versions.registry import Registry
from fewlabel_learning.versions.served import ServedModel
from fewlabel_models.modalities.inputs import modality_of
from fewlabel_models.progress import Progress
from fewlabel_store.files.sources.records import ReadOptions
from fewlabel_store.items import catalog
from fewlabel_store.items.file_import import add_path
from fewlabel_store.labels import classes
from fewlabel_store.project import Project
from fewlabel_training.train import train
from tests import samples
from tests.answers import record
from tests.servers import eventually, serving
from tests.tiny_backbones import image_backbone, siglip_backbone, text_backbone

TICKETS = samples.tickets(300)
LONG = " ".join(["please help"] * 20 + samples.TOPICS["login"] * 12)


def trained_on(folder, data, kind, backbones):
    add_path(folder, data, ReadOptions())
    notes, progress = [], Progress()
    progress.note = notes.append
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(modality_of(kind), "backbones", tuple(map(str, backbones)))
        train(project := Project(folder), TrainSettings(), progress)
    project.close()
    return folder, notes


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """The first candidate cannot tell the topics' words apart, and the last is no model."""
    folder = tmp_path_factory.mktemp("candidates")
    deaf, keen = (text_backbone(folder / name, samples.WORDS) for name in ("deaf", "keen"))
    model, words = BertModel.from_pretrained(deaf), sorted(set(samples.WORDS))
    with torch.no_grad():
        rows = model.embeddings.word_embeddings.weight[-len(words) :]
        rows[[word not in samples.FILLER for word in words]] = 0
    model.save_pretrained(deaf)
    (folder / "broken").mkdir()
    rows = [(f"t{n}", text) for n, (text, _) in enumerate(TICKETS)] + [("long", LONG)]
    data = samples.write_csv(folder / "tickets.csv", ["id", "text"], rows)
    return trained_on(folder / "project", data, "text", [deaf, keen, folder / "broken"])


@pytest.fixture
def project(template, tmp_path):
    return Project(shutil.copytree(template[0], tmp_path / "project"))


def label(project, count=24):
    record(project, [(f"t{n}", TICKETS[n][1]) for n in range(count)], "ann")
    return refit(ServedModel(project))


def test_the_first_candidate_is_served_at_once_and_a_broken_one_is_left_out(template, project):
    notes = "\n".join(template[1])
    assert notes.index("start labeling") < notes.rindex("keen") < notes.index("is left out")
    lineups = [
        each.provenance["origin"]["lineup"] for each in Registry(project).manifests().values()
    ]
    assert [[each["backbone"] for each in lineup] for lineup in lineups] == [
        ["deaf"],
        ["deaf", "keen"],
    ]


def test_labels_move_the_head_and_never_the_embeddings(project, tmp_path):
    before = Model(Registry(project).folder()).embed(["refund tax"])
    assert status(project.task()).encoder.backbone == "deaf"
    assert label(project).promoted
    choice = status(project.task()).encoder
    assert (choice.backbone, "better than deaf" in choice.reason) == ("keen", True)
    export_bundle(Registry(project), tmp_path / "bundle")
    shutil.rmtree(project.folder)
    model = Model(tmp_path / "bundle")
    assert [each.label for each in model.predict([t for t, _ in TICKETS[-3:]])] == list(
        samples.TOPICS
    )
    after = model.embed(["refund tax"])
    assert after.encoder_version == before.encoder_version
    assert np.array_equal(after.vectors, before.vectors)


def test_a_long_text_is_read_whole_and_alike_on_every_path(project):
    label(project)
    model = ServedModel(project).current()
    (prediction,) = Model(model.bundle.folder).predict(LONG)
    assert (prediction.label, prediction.truncated) == ("login", False)
    stored = model.workspace.embedded.file.read(np.array(catalog.find_rows(project, ["long"])))
    alone, together = (model.bundle.encoder.embed(each) for each in ([LONG], ["fee", LONG, "box"]))
    assert np.array_equal(alone[0], together[1])
    np.testing.assert_allclose(stored, alone, atol=1e-5)


def test_refits_go_on_when_a_candidates_files_are_lost(project):
    shutil.rmtree(project.encoders)
    assert label(project).promoted
    assert status(project.task()).encoder.candidates == ["deaf"]


def test_a_running_server_takes_up_the_other_encoder(project):
    with serving(project=project.folder, workers=2) as server, Client(server.url) as client:
        hits, version = client.search("help today please"), client.model().encoder_version
        client.label({f"t{n}": TICKETS[n][1] for n in range(24)})
        served = client.refit().model_version
        eventually(lambda: client.model().model_version == served)
        assert client.status().encoder.backbone == client.report()["choice"]["backbone"] == "keen"
        assert client.predict("parcel courier late box")[0].label == "shipping"
        assert client.model().encoder_version == version
        assert [h.id for h in client.search("help today please")[0]] == [h.id for h in hits[0]]
        assert client.search(texts="help today please")[0][0].id == hits[0][0].id
        assert all(offer.suggestions for offer in client.next_to_label(5).items)


def test_an_image_project_takes_words_once_a_candidate_has_a_text_side(tmp_path, image_project):
    siglip_backbone(both := text_backbone(tmp_path / "both", [*samples.COLOURS, "photo", "of"]))
    pictures = samples.picture_folder(tmp_path / "pictures", 60, labeled=0)
    folder, _ = trained_on(
        tmp_path / "project", pictures, "image", [image_backbone(tmp_path / "dino"), both]
    )
    classes.declare((project := Project(folder)).task(), samples.COLOURS)
    dino, siglip = ServedModel(project).current().lineup.all
    assert (dino.understands_words, siglip.understands_words) == (False, True)
    rows = np.arange(60)
    scores = siglip.embedded.file.read(rows) @ siglip.name_vector("red")
    expected = catalog.describe(project.task(), [best := int(scores.argmax())])[best].id
    with serving(project=folder) as server, Client(server.url) as client:
        assert client.model().searches_words
        assert client.search(texts=["red"], k=3)[0][0].id == expected
    with (
        serving(project=image_project) as server,
        Client(server.url) as client,
        pytest.raises(Conflict, match="understands words"),
    ):
        client.search(texts="red")
