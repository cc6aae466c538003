"""Sounds, which are kept as their files and which an encoder reads as log-mel spectrograms."""

from collections.abc import Sized
from functools import cache
from typing import Literal

import numpy as np
from PIL import Image
from pydantic import PositiveInt

from fewlabel_models.modalities.modality import FileModality
from fewlabel_models.modalities.preprocessing import Prepared, Spec
from fewlabel_models.modalities.sound_files import RATE, as_wav, decode_sound

QUIETEST, DECADES = -10, 12
"""A level of 0 stands for a power of 10 ** QUIETEST, and 1 for this many decades more."""
_SIZE, _HOP = 400, 160  # Samples: 25 ms, every 10 ms.
_FEWEST_FRAMES = 8
_BLOCK_FRAMES = 4096
_BYTES_PER_FRAME = 40  # Of base64, in a small MP3.


class AudioSpec(Spec, frozen=True):
    """Whisper's spectrogram, (1, 1, `bands`, frames), in equal windows of at most `frames`.

    The sound is first brought to one loudness. Whatever is over `depth` decibels below its loudest
    part is taken for silence, which hides most of what a codec or another rate changes.
    With `stretch_to`, every window is resampled to that many frames.
    """

    kind: Literal["audio"] = "audio"
    bands: PositiveInt = 80
    frames: PositiveInt = 1000
    depth: PositiveInt = 60
    margins: tuple[int, int] = (0, 0)  # Samples of silence, before and after.
    stretch_to: PositiveInt | None = None

    @property
    def free_axes(self) -> dict[int, str]:
        return super().free_axes if self.stretch_to else {3: "frames"}

    def prepare(self, data: bytes, tokenizer: None) -> Prepared:
        first, *later = self.windows(decode_sound(data))
        return Prepared(first, later=later)

    def windows(self, samples: np.ndarray) -> list[np.ndarray]:
        levels = self.spectrogram(samples)
        parts = np.array_split(levels, -(-levels.shape[1] // self.frames), axis=1)
        if self.stretch_to:
            parts = [stretched(each, self.stretch_to) for each in parts]
        return [np.ascontiguousarray(each[None, None]) for each in parts]

    def spectrogram(self, samples: np.ndarray) -> np.ndarray:
        """(bands, frames), the lowest band first."""
        samples = samples - samples.mean()
        samples = samples * (0.05 / max(float(samples.std()), 1e-4))
        padded = np.pad(np.pad(samples, self.margins), _SIZE // 2, "reflect")
        padded = np.pad(padded, (0, max(0, _FEWEST_FRAMES * _HOP + _SIZE - len(padded))))
        frames = np.lib.stride_tricks.sliding_window_view(padded, _SIZE)[::_HOP][:-1]
        taper = np.hanning(_SIZE + 1)[:-1].astype(np.float32)
        blocks = np.array_split(frames, -(-len(frames) // _BLOCK_FRAMES))
        power = [
            np.abs(np.fft.rfft(each * taper)) ** 2 @ mel_filters(self.bands) for each in blocks
        ]
        decades = np.log10(np.vstack(power).T.clip(10.0**QUIETEST))
        decades = decades.clip(decades.max() - self.depth / 10)
        return ((decades - QUIETEST) / DECADES).astype(np.float32)

    def probes(self, tokenizer: None, rng: np.random.Generator) -> list[np.ndarray]:
        """Noise, a rising tone, the shortest sound and the longest window."""
        times = np.arange(RATE) / RATE
        sounds = [rng.normal(size=RATE // 2), np.sin(2 * np.pi * 2000 * times**2)]
        sounds += [rng.normal(size=size) for size in (16, self.frames * _HOP)]
        return [self.windows(each.astype(np.float32))[0] for each in sounds]

    def cost(self, sent: Sized) -> float:
        return self.bands * (10 + len(sent) / _BYTES_PER_FRAME)


@cache
def mel_filters(bands: int) -> np.ndarray:
    """(frequencies, bands): Slaney's triangles of equal area, from 0 Hz to half of `RATE`."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))
    hertz = np.fft.rfftfreq(_SIZE, 1 / RATE)
    triangles = [np.interp(hertz, edges[at : at + 3], [0, 1, 0]) for at in range(bands)]
    return (2 * np.array(triangles).T / (edges[2:] - edges[:-2])).astype(np.float32)


def stretched(levels: np.ndarray, frames: int) -> np.ndarray:
    picture = Image.fromarray(np.ascontiguousarray(levels))
    return np.asarray(picture.resize((frames, len(levels)), Image.Resampling.BILINEAR))


class Sounds(FileModality):
    kind, spec = "audio", AudioSpec
    suffixes = (".aac", ".aif", ".aiff", ".flac", ".m4a", ".mp3", ".oga", ".ogg", ".opus", ".wav")
    columns = ("audio", "audio_path", "sound", "clip", "path", "file", "filename", "filepath")
    one, in_python = "a sound", "a path or a file's bytes"
    chunk, per_request, checked_items = 16, 32, 16
    backbones = ("openai/whisper-tiny", "openai/whisper-base#all-layers")
    default_views = ("shift", "gain", "noise")  # Another pitch or tempo may be another class.
    views = (*default_views, "tempo", "pitch", "erase")

    def checked(self, data: bytes) -> bytes:
        decode_sound(data)
        return data

    def picture(self, data: bytes, side: int) -> Image.Image:
        levels = AudioSpec().spectrogram(decode_sound(data))[::-1]
        shares = (levels - levels.min()) / (np.ptp(levels) + 1e-6)
        colours = ((16, 36, 240), (20, 86, 245), (40, 214, 255))  # From night blue to white.
        planes = [np.interp(shares, (0, 0.55, 1), each).astype(np.uint8) for each in colours]
        return Image.fromarray(np.dstack(planes)).resize((side, max(1, side // 2)))

    def playable(self, data: bytes) -> bytes:
        return as_wav(decode_sound(data))


MODALITY = Sounds()
