"""A bundle is data: loading one runs nothing and reads nothing outside its folder."""

import hashlib
import json
import os
import shutil

import numpy as np
import pytest

from fewlabel_models.errors import FewlabelError
from fewlabel_models.runtime.bundle import REFERENCE_FILE, Bundle
from fewlabel_models.runtime.manifest import MANIFEST_FILE


@pytest.fixture
def bundle(text_template, tmp_path):
    return shutil.copytree(text_template / "versions" / "v1", tmp_path / "bundle")


def vouch_for(bundle, name):
    manifest = json.loads((bundle / MANIFEST_FILE).read_text())
    manifest["checksums"][name] = hashlib.sha256((bundle / name).read_bytes()).hexdigest()
    (bundle / MANIFEST_FILE).write_text(json.dumps(manifest))


def test_a_pickle_with_the_right_checksum_is_never_run(bundle, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with np.load(bundle / REFERENCE_FILE) as arrays:
        pickled = dict.fromkeys(arrays, np.array(MakesFolder()))
    np.savez(bundle / REFERENCE_FILE, **pickled)
    vouch_for(bundle, REFERENCE_FILE)
    with pytest.raises(FewlabelError, match="is damaged"):
        Bundle.load(bundle)
    assert not (tmp_path / "ran").exists()


def test_a_manifest_cannot_name_a_file_outside_its_bundle(bundle, tmp_path):
    (tmp_path / "outside").write_text("private")
    vouch_for(bundle, "../outside")
    with pytest.raises(FewlabelError, match="outside is missing"):
        Bundle.load(bundle)
