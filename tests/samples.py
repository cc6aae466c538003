"""Small made-up data sets whose right answers are known."""

import base64
import csv
import io

import numpy as np
from PIL import Image

TOPICS = {
    "billing": "invoice refund charge payment price receipt card fee billing tax",
    "shipping": "parcel delivery courier tracking address late package box shipping truck",
    "login": "password account reset locked email signin code username login token",
}
TOPICS = {name: words.split() for name, words in TOPICS.items()}
FILLER = ["my", "the", "please", "help", "today", "again", "about", "with", "is", "not"]
FOREIGN = ["flour", "butter", "oven", "sugar", "whisk", "bake", "dough", "salt", "pan", "eggs"]
WORDS = [*FILLER, *FOREIGN, *(word for words in TOPICS.values() for word in words)]
COLOURS = {"red": (200, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 200)}


def tickets(count, seed=0):
    """(text, topic) pairs, the topics in turn."""
    rng, names = np.random.default_rng(seed), list(TOPICS)
    made = []
    for at in range(count):
        topic = names[at % len(names)]
        words = [*rng.choice(TOPICS[topic], 5, replace=False), *rng.choice(FILLER, 2)]
        made.append((" ".join(rng.permutation(words)), topic))
    return made


def tagged(count, seed=0):
    """(text, tags) pairs. Each topic is in a text by a chance of two in five."""
    rng, made = np.random.default_rng(seed), []
    for _ in range(count):
        tags = sorted(name for name in TOPICS if rng.random() < 0.4)
        words = [word for name in tags for word in rng.choice(TOPICS[name], 5, replace=False)]
        made.append((" ".join(rng.permutation([*words, *rng.choice(FILLER, 3)])), tags))
    return made


def tags_of(text):
    return sorted(name for name, words in TOPICS.items() if set(words) & set(text.split()))


def recipes(count, seed=0):
    """Texts that share no word with any ticket."""
    rng = np.random.default_rng(seed)
    return [" ".join(rng.choice(FOREIGN, 7, replace=False)) for _ in range(count)]


def topic_of(text):
    return max(TOPICS, key=lambda name: len(set(TOPICS[name]) & set(text.split())))


def write_csv(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def ticket_csv(path, count, labeled, seed=0, prefix="t"):
    """Ids t0, t1, ...; the first `labeled` rows have their label."""
    rows = [
        (f"{prefix}{at}", text, topic if at < labeled else "", ["web", "phone"][at % 2])
        for at, (text, topic) in enumerate(tickets(count, seed))
    ]
    return write_csv(path, ["id", "text", "label", "channel"], rows)


def picture(colour, seed):
    """A noisy patch of one of `COLOURS`, as PNG bytes."""
    noise = np.random.default_rng(seed).normal(0, 40, (4, 4, 3))
    pixels = (np.array(COLOURS[colour]) + noise).clip(0, 255).astype(np.uint8)
    encoded = io.BytesIO()
    Image.fromarray(pixels).resize((32, 32), Image.Resampling.NEAREST).save(encoded, "PNG")
    return encoded.getvalue()


def picture_folder(folder, count, labeled):
    """Files named COLOUR-N.png; the first `labeled` lie in their class's subfolder."""
    for at in range(count):
        colour = list(COLOURS)[at % len(COLOURS)]
        path = folder / (colour if at < labeled else "") / f"{colour}-{at}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(picture(colour, at))
    return folder


def b64(data):
    return base64.b64encode(data).decode()
