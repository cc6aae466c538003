import pytest

from fewlabel_models.modalities.inputs import modality_of
from fewlabel_training.modalities.text import MULTILINGUAL, TRAINING
from tests.small_pools import in_memory

ENGLISH = ["My card does not work", "Where is my parcel?", "I forgot my password", "Wrong bill"]
GERMAN = ["Meine Karte funktioniert nicht", "Ich möchte mein Konto kündigen", "Wo ist mein Paket?"]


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
def test_other_languages_get_the_multilingual_backbone_and_a_note(texts):
    name, note = TRAINING.default_backbones(in_memory("text", texts))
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
def test_commands_jargon_and_a_few_strays_keep_the_english_backbone(texts):
    assert TRAINING.default_backbones(in_memory("text", texts)) == (
        modality_of("text").backbones,
        None,
    )
