"""Serves a text and an image bundle with the fewlabel that is installed, and checks the answers."""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
sys.path.append(str(CHECKOUT))

from tests import samples  # noqa: E402
from tests.servers import serving  # noqa: E402

TEXTS = {"refund tax invoice": "billing", "parcel courier late " * 500: "shipping"}
IMAGES = {samples.b64(samples.picture(colour, 500)): colour for colour in samples.COLOURS}
BUNDLES = [("project-0001.tar.xz", "versions/v1", TEXTS), ("bundle-1.tar.xz", ".", IMAGES)]

for archive, bundle, expected in BUNDLES:
    # Away from the checkout, whose own `fewlabel` the server would import.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.unpack_archive(CHECKOUT / "tests/formats" / archive, filter="data")
        with serving("--bundle", Path(folder, bundle)) as server:
            found = server.call("/predict", inputs=list(expected))["predictions"]
    assert [each["label"] for each in found] == list(expected.values()), found
    print(f"Served {archive}.")
