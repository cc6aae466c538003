"""Sound files to mono samples at one rate, the same way on every path."""

import io
import wave
from collections.abc import Iterator
from typing import Any

import numpy as np

from fewlabel_models.errors import Conflict, InvalidInput, TooLarge

RATE = 16_000
MAX_SECONDS = 600
"""Checked from the header before any decoding, and again while decoding."""

# FFmpeg knows many more, and some of them (playlists) open other files or addresses.
_OPTIONS = {
    "format_whitelist": "wav,w64,flac,mp3,ogg,mov,aac,aiff,matroska",
    "protocol_whitelist": "",
}
_MAX_RATE, _MAX_CHANNELS = 768_000, 32


def decode_sound(data: bytes) -> np.ndarray:
    """Float32 at `RATE`, the channels averaged. Of a cut-off file, the part that is there."""
    try:
        import av
    except ImportError:
        raise Conflict(
            'Sounds need a decoder. In the fewlabel folder, run: pip install ".[audio]"'
        ) from None
    parts, count = [], 0
    try:
        with av.open(io.BytesIO(data), "r", container_options=_OPTIONS) as file:
            if (file.duration or 0) > (MAX_SECONDS + 1) * av.time_base:
                raise _too_long()
            for part in _samples(file):
                parts.append(part)
                if (count := count + len(part)) > (MAX_SECONDS + 1) * RATE:
                    raise _too_long()
    except (av.FFmpegError, IndexError, ValueError):
        if not parts:
            raise InvalidInput(
                f"These {len(data):,} bytes are no sound that can be read. Use WAV, FLAC, MP3, Ogg "
                "or M4A, and check that the file was copied in full."
            ) from None
    if not count:
        raise InvalidInput("The file holds no sound at all. Record or copy it again.")
    return np.nan_to_num(np.concatenate(parts), posinf=0, neginf=0).clip(-1e5, 1e5)


def as_wav(samples: np.ndarray) -> bytes:
    """What any browser plays, with none of the original's metadata."""
    with wave.open(file := io.BytesIO(), "wb") as written:
        written.setparams((1, 2, RATE, 0, "NONE", ""))
        written.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
    return file.getvalue()


def _samples(file: Any) -> Iterator[np.ndarray]:
    from av import AudioResampler

    stream, resampler = file.streams.audio[0], AudioResampler("fltp", rate=RATE)
    if stream.codec_context.rate > _MAX_RATE or stream.codec_context.channels > _MAX_CHANNELS:
        raise TooLarge(
            f"The sound has over {_MAX_CHANNELS} channels or {_MAX_RATE:,} samples a second."
        )
    for frame in file.decode(stream):
        yield from (each.to_ndarray().mean(axis=0) for each in resampler.resample(frame))
    yield from (each.to_ndarray().mean(axis=0) for each in resampler.resample(None))


def _too_long() -> TooLarge:
    return TooLarge(f"The sound is over {MAX_SECONDS // 60} minutes long. Cut it into parts.")
