import hashlib
import io
import json
import pickle
import zipfile
from pathlib import Path

import lessons
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from phantoms import dice

import napari_brainseg as bs
from napari_brainseg.model import Model, as_model

# Taught by the first release from generated heads. It must never be made again.
FORMAT_1 = Path(__file__).with_name("format_1.model")


def rewritten(about=None, arrays=None):
    with zipfile.ZipFile(FORMAT_1) as old:
        stated = json.loads(old.read("model.json")) | (about or {})
        networks = dict(np.load(io.BytesIO(old.read("networks.npz")))) | (arrays or {})
    file, inner = io.BytesIO(), io.BytesIO()
    np.savez(inner, **networks)
    with zipfile.ZipFile(file, "w") as new:
        new.writestr("model.json", json.dumps(stated))
        new.writestr("networks.npz", inner.getvalue())
    return file.getvalue()


def test_a_file_of_format_1_still_labels():
    result = bs.segment(lessons.scan(3), model=FORMAT_1)
    assert result.names == lessons.NAMES
    assert min(dice(result.labels == v, lessons.labels(3) == v) for v in lessons.NAMES) > 0.85
    named = json.loads(json.dumps(result.history))[-1]["options"]["model"]
    assert named == hashlib.sha256(FORMAT_1.read_bytes()).hexdigest()
    assert Model.load(FORMAT_1).scores["patients"].tolist() == [3, 3, 3]


def test_saving_replaces_nothing_unasked(tmp_path):
    model, path = lessons.model(), tmp_path / "ours.model"
    model.save(path)
    assert Model.load(path).hash == model.hash == pickle.loads(pickle.dumps(model)).hash
    assert path.stat().st_size < 100_000
    with pytest.raises(bs.InputError, match="already exists"):
        model.save(path)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("The file was unpickled.",)


@pytest.mark.parametrize(
    "make",
    [
        bytes,
        lambda: pickle.dumps(Trap()),
        lambda: FORMAT_1.read_bytes()[:5000],
        lambda: rewritten({"format": "other"}),
        lambda: rewritten({"cut": 7}),
        lambda: rewritten({"contrasts": ["dwi"]}),
        lambda: rewritten({"names": {"7": "swelling"}, "matched": {}}),
        lambda: rewritten({"blobs": {"7": [[1e9] * 13]}}),
        lambda: rewritten(arrays={"gate/typical": np.array([Trap()], object)}),
        lambda: rewritten(arrays={"gate/typical": np.zeros(3)}),
    ],
)
def test_a_foreign_or_damaged_file_is_refused(tmp_path, make):
    (tmp_path / "bad.model").write_bytes(make())
    with pytest.raises(bs.InputError, match=r"bad\.model is no taught model, or is damaged"):
        Model.load(tmp_path / "bad.model")


def test_a_later_or_missing_file_says_so(tmp_path):
    assert as_model(rewritten()).names == lessons.NAMES
    with pytest.raises(bs.InputError, match=r"version 2.*Upgrade"):
        as_model(rewritten({"version": 2}))
    with pytest.raises(bs.InputError, match="could not be read"):
        Model.load(tmp_path / "none.model")


@settings(max_examples=60)
@given(st.integers(-400, 9000), st.integers(1, 255))
def test_a_changed_byte_is_refused_or_harmless(at, change):
    content, original = bytearray(FORMAT_1.read_bytes()), Model.load(FORMAT_1).taught
    content[at] ^= change
    try:
        damaged = as_model(bytes(content)).taught
    except bs.InputError:
        return
    assert damaged.about == original.about
    for name, network in original.networks.items():
        np.testing.assert_equal(damaged.networks[name].layers, network.layers)
