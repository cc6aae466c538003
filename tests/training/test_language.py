import json

import pytest

from fewlabel_learning.fitting.settings import TrainSettings
from fewlabel_models.modalities.inputs import modality_of
from fewlabel_models.progress import Progress
from fewlabel_store.files.sources.records import ReadOptions
from fewlabel_store.items.file_import import add_path
from fewlabel_store.project import Project
from fewlabel_training.backbones.candidates import MULTILINGUAL, backbones_for

ENGLISH = ["My card does not work", "Where is my parcel?", "I forgot my password", "Wrong bill"]
GERMAN = ["Meine Karte funktioniert nicht", "Ich möchte mein Konto kündigen", "Wo ist mein Paket?"]


class Notes(Progress):
    text = ""

    def note(self, message):
        self.text += message


def chosen(folder, texts):
    rows = (json.dumps({"text": f"{text}{'!' * (at // 4)}"}) for at, text in enumerate(texts))
    (folder / "pool.jsonl").write_text("\n".join(rows))
    add_path(folder / "project", folder / "pool.jsonl", ReadOptions())
    notes, settings = Notes(), TrainSettings(transductive=True)
    return backbones_for(Project(folder / "project"), settings, notes), notes.text


@pytest.mark.parametrize(
    "texts",
    [
        GERMAN,
        ["カードが使えません", "返金", "パスワードを忘れました"],
        ["Ma carte ne fonctionne pas", "Où est mon colis ?", "mot de passe oublié"],
        ["mi tarjeta no funciona", "donde esta mi pedido", "enciende la luz"],
        ENGLISH + GERMAN,
    ],
)
def test_other_languages_get_the_multilingual_backbone_and_a_note(tmp_path, texts):
    name, note = chosen(tmp_path, texts)
    assert name == [MULTILINGUAL]
    assert "not in English" in note


@pytest.mark.parametrize(
    "texts",
    [
        ["lights off", "play jazz", "volume up", "set alarm", "mute", "olly dim", "email mom"],
        ["ERR_CONN_RESET nginx 502", "kubectl rollout undo", "git rebase -i HEAD~3", "12345"],
        ["pt c/o SOB, hx CHF", "Metformin 500mg po bid", "Staphylococcus aureus", "lol 😂😂"],
        ENGLISH * 10 + GERMAN,
    ],
)
def test_commands_jargon_and_a_few_strays_keep_the_english_backbone(tmp_path, texts):
    assert chosen(tmp_path, texts) == (modality_of("text").backbones, "")
