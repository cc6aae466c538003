"""Made-up sounds, in any format."""

import io

import av
import numpy as np

PITCHES = {"hum": 200, "beep": 900, "whistle": 2500}
CODECS = {"wav": "pcm_s16le", "flac": "flac", "mp3": "mp3", "ogg": "libopus", "ipod": "aac"}


def samples_of(name, seed, rate, seconds=0.5):
    """A wavering tone with one overtone. It is the same sound at any rate."""
    pitch, waver = np.random.default_rng(seed).uniform([0.9, 2], [1.1, 9])
    times = np.arange(int(rate * seconds)) / rate
    phase = 2 * np.pi * PITCHES[name] * pitch * times + 5 * np.sin(2 * np.pi * waver * times)
    return (np.hanning(len(times)) * (0.4 * np.sin(phase) + 0.1 * np.sin(1.3 * phase))).astype("f4")


def encoded(samples, rate, container="wav", layout="mono"):
    with av.open(file := io.BytesIO(), "w", container) as output:
        stream = output.add_stream(CODECS[container], rate, layout=layout)
        planes = np.tile(samples, (1 + (layout == "stereo"), 1))
        frame = av.AudioFrame.from_ndarray(planes, "fltp", layout)
        frame.rate = rate
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def sound(name, seed, rate=16_000, container="wav", layout="mono"):
    return encoded(samples_of(name, seed, rate), rate, container, layout)


def sound_folder(folder, count, labeled):
    """Files named CLASS-N.wav; the first `labeled` lie in their class's subfolder."""
    for at in range(count):
        name = list(PITCHES)[at % len(PITCHES)]
        path = folder / (name if at < labeled else "") / f"{name}-{at}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(sound(name, at))
    return folder
