"""Sounds, from files to a served model and the page."""

import numpy as np
import pytest
import torch
from transformers import WhisperFeatureExtractor

import fewlabel
from fewlabel_models.errors import InvalidInput, TooLarge
from fewlabel_models.modalities.audio import DECADES, QUIETEST, AudioSpec
from fewlabel_models.modalities.sound_files import RATE, as_wav, decode_sound
from fewlabel_training.backbones.audio_backbone import load_audio_backbone
from tests import samples
from tests.browsing import (
    browser,
    expect,
    faults_of_access,
    key_of,
    saved,
    served_copy,
    shown,
    stored,
    visit,
)
from tests.conftest import trained
from tests.sounds import PITCHES, encoded, samples_of, sound, sound_folder
from tests.tiny_backbones import audio_backbone


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sounds")
    clips = sound_folder(folder / "clips", 60, labeled=9)
    project = trained(folder / "project", clips, f"{audio_backbone(folder / 'whisper')}#all-layers")
    yield from served_copy(project, tmp_path_factory)


def test_the_front_end_is_whispers_own():
    noise = np.random.default_rng(0).normal(size=RATE).astype("f4")
    noise = 0.05 * (noise - noise.mean()) / noise.std()
    theirs = WhisperFeatureExtractor()(
        noise, sampling_rate=RATE, padding="do_not_pad"
    ).input_features
    ours = (AudioSpec(depth=80).spectrogram(noise) * DECADES + QUIETEST + 4) / 4
    assert ours == pytest.approx(np.asarray(theirs[0]), abs=1e-3)


def test_a_moment_counts_by_its_loudness(tmp_path):
    module, prepare = load_audio_backbone(audio_backbone(tmp_path), "")
    levels, states = prepare(sound("beep", 0)).tensor, []
    module.encoder.layer_norm.register_forward_hook(lambda *given: states.append(given[2][0]))
    with torch.no_grad():
        vector = module.eval()(torch.tensor(levels))[0].numpy()
    decibels = 10 * np.log10((10.0 ** (levels[0, 0].astype(float) * DECADES)).sum(axis=0))[::2]
    weights = np.interp(decibels, [decibels.max() - 30, decibels.max()], [0, 1])
    assert weights[0] == weights[-1] == 0
    mean, course = np.split(vector, 2)
    assert mean == pytest.approx(np.average(states[0], axis=0, weights=weights), abs=1e-4)
    ends = np.r_[0, weights.cumsum()] / weights.sum()
    integrals = np.diff(np.sin(np.pi * ends)) / np.pi
    assert course == pytest.approx(integrals @ states[0].numpy(), abs=5e-3)


def test_a_sound_gets_one_answer_in_any_format_and_odd_ones_get_an_answer_or_a_cause(server):
    ways = [(8000, "wav", "mono"), (44_100, "wav", "stereo"), (22_050, "flac", "mono")]
    ways += [(44_100, "mp3", "mono"), (48_000, "ogg", "stereo"), (44_100, "ipod", "mono")]
    with fewlabel.Client(server.url) as client:
        for name in PITCHES:
            files = [sound(name, 100, *way) for way in ways]
            assert {each.label for each in client.predict(files)} == {name}
            vectors = client.embed(files).vectors
            assert (vectors[:4] @ vectors[0]).min() > 0.97
        whole, long = sound("beep", 1), encoded(np.tile(samples_of("hum", 1, RATE), 50), RATE)
        odd = [as_wav(np.zeros(RATE)), as_wav(np.ones(30) / 2), whole[: len(whole) // 2], long]
        assert [each.label for each in client.predict(odd)][2:] == ["beep", "hum"]
        playlist = b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.wav\n#EXT-X-ENDLIST\n"
        for broken in (whole[:30], as_wav(np.zeros(0)), samples.picture("red", 0), playlist):
            with pytest.raises(InvalidInput, match="no sound"):
                client.predict([broken])
        with pytest.raises(TooLarge, match="over 10 minutes"):
            client.predict([encoded(np.zeros(602 * 8000, "f4"), 8000, "flac")])
        assert decode_sound(client.sound("beep/beep-1.wav")) == pytest.approx(
            decode_sound(whole), abs=1e-4
        )
    assert server.post("/predict", files={"a": whole}).json()["predictions"][0]["label"] == "beep"


def test_the_page_shows_a_spectrogram_and_plays_from_the_keyboard(visit, server):
    page = visit(server)
    item = shown(page)
    page.keyboard.press(".")
    page.wait_for_function("() => document.querySelector('audio')?.duration === 0.5")
    assert faults_of_access(page) == []
    page.keyboard.press(key_of(page, "hum"))
    saved(page)
    assert stored(server, item).answer.label == "hum"


@pytest.mark.parametrize("objective", ["contrastive", "masked", "rica"])
def test_sounds_listed_in_a_table_are_learned_from_scratch(cli, tmp_path, objective):
    files = sorted(sound_folder(tmp_path / "clips", 36, labeled=0).iterdir())
    rows = [(path.relative_to(tmp_path), path.name.split("-")[0]) for path in files]
    for name, some in (("train.csv", rows[::2]), ("test.csv", rows[1::2])):
        samples.write_csv(tmp_path / name, ["file", "label"], some)
    cli("add", "train.csv")
    assert cli("train", "--backbone", "none", "--objective", objective, "--steps", 5).code == 0
    assert cli("evaluate", "test.csv", "--json").json["accuracy"] > 0.9
