import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from codas_gpu import CODAS, ModelFileError, datasets
from codas_gpu.measures import measures
from codas_gpu.model import model_file
from tests.equivalence import assert_same_bits
from tests.models import assert_same_model
from tests.streams import STREAMS

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")

X = datasets.mixed(1500)[0]
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def saved(tmp_path):
    """A small file that has every member, and merges."""
    rows = pd.DataFrame(X[:150], columns=["x", "y"])
    CODAS(0.4, 2, scale="standard").partial_fit(rows, timestamps=range(150)).save(
        tmp_path / "model"
    )
    assert len(model_file.load(tmp_path / "model").state.membership.merges) > 1
    return tmp_path / "model"


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"scale": "standard"},
        {"radius": 0.05, "scale": "unit", "alpha": 0.3},
        {"radius": np.float32(0.7), "min_samples": np.int64(2), "half_life": 400},
        {"radius": 1e-9, "half_life": 500},  # saved just as it has forgotten everything
    ],
    ids=str,
)
def test_a_loaded_model_goes_on_as_the_original_does(parameters, backend, tmp_path):
    model = CODAS(**parameters)
    early = model.partial_fit_predict(X[:500])
    model.save(tmp_path / "model")
    loaded = CODAS.load(tmp_path / "model", backend.name)
    assert loaded.get_params() == model.get_params() | {"backend": backend.name}
    assert np.array_equal(loaded.partial_fit_predict(X[500:]), model.partial_fit_predict(X[500:]))
    assert np.array_equal(loaded.resolve(early), model.resolve(early))
    assert_same_model(loaded, model)


@pytest.mark.parametrize("stream", STREAMS)
def test_the_checks_refuse_no_real_model(stream, tmp_path):
    rows, parameters = STREAMS[stream](400)
    model = CODAS(**parameters, compute_labels=False).partial_fit(rows)
    model.save(tmp_path / "model")
    assert_same_model(CODAS.load(tmp_path / "model"), model)


def test_reclustered_rules_are_kept(tmp_path):
    CODAS(0.7).fit(X).recluster(link=0.9, min_samples=3).save(tmp_path / "model")
    loaded = CODAS.load(tmp_path / "model")
    assert (loaded.link_, loaded.min_samples_, loaded.link) == (0.9, 3, None)


def test_ten_thousand_micro_clusters_in_300_dimensions_resume_identically(tmp_path):
    rows = datasets.blobs(22_000, 300, 10_000)[0]
    model = CODAS(datasets.blob_radius(300), 2, compute_labels=False).partial_fit(rows[:21_500])
    assert len(model.micro_counts_) >= 9_990
    model.save(tmp_path / "model")
    twins = CODAS.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))
    labels = model.partial_fit_predict(rows[21_500:])
    for twin in twins:
        assert np.array_equal(twin.partial_fit_predict(rows[21_500:]), labels)
        assert_same_model(twin, model)


def test_a_file_of_version_1_opens_whole(tmp_path):
    """The command line wrote it, from 1,500 rows of `mixed`. It must never be written again."""
    path = FIXTURES / "version-1.codas"
    model = CODAS.load(path)
    assert model.get_params() == CODAS(alpha=0.9, half_life=1000, scale="standard").get_params()
    assert (model.radius_, model.min_samples_, model.link_) == (0.1292, 2, 1.9)
    assert (model.n_samples_seen_, len(model.micro_counts_), model.n_clusters_) == (1500, 196, 32)
    assert model.feature_names_in_.tolist() == ["x", "y"]
    queries = pd.DataFrame([[0, 0], [0, 5.2], [8.5, 0], [11, 11]], columns=["x", "y"])
    assert model.predict(queries).tolist() == [2, 1, 0, -1]
    assert model.resolve(range(12)).tolist() == [0, 1, 2, 0, 4, 1, 0, 7, 2, 2, 0, 0]

    with np.load(path) as arrays:
        assert_same_bits(model.micro_centers_, arrays["centres"])
        assert_same_bits(model.micro_counts_, arrays["counts"])
        assert model.snapshot().progress == json.loads(arrays["codas-gpu.json"])["progress"]

    model.save(tmp_path / "again")
    again, (rows, y) = CODAS.load(tmp_path / "again"), datasets.mixed(6000)
    rows = pd.DataFrame(rows, columns=["x", "y"])
    assert_same_bits(again.partial_fit_predict(rows), model.partial_fit_predict(rows))
    assert model.snapshot().tuning.schedule.reviewed_row > 1500
    assert measures(y, model.predict(rows))["ari"] > 0.8


def test_equal_models_give_equal_bytes(tmp_path):
    CODAS(0.9, 2).partial_fit(X[:300]).save(tmp_path / "a")
    other = CODAS(0.9, 2, backend="reference").partial_fit(X[:99]).partial_fit(X[99:300])
    other.save(tmp_path / "b")
    CODAS.load(tmp_path / "b").save(tmp_path / "c")
    assert len({(tmp_path / name).read_bytes() for name in "abc"}) == 1


def test_names_and_progress_are_kept_through_python(saved):
    snapshot = model_file.load(saved)
    assert (snapshot.feature_names, snapshot.progress) == (("x", "y"), None)
    names, progress = ('größe "€"\n', "\udcff"), {"inputs": [{"row": 2**40}], "pass": 2}
    model_file.save(snapshot._replace(feature_names=names, progress=progress), saved)
    CODAS.load(saved).recluster(link=1.8).save(saved)
    snapshot = model_file.load(saved)
    assert (snapshot.feature_names, snapshot.progress) == (names, progress)


def test_numpy_alone_can_read_the_arrays(saved):
    with np.load(saved, allow_pickle=False) as arrays:
        assert np.array_equal(arrays["centres"], CODAS.load(saved).micro_centers_)


def test_a_foreign_file_is_refused(tmp_path):
    np.savez(archive := io.BytesIO(), centres=X)
    for content in b"", b"x,y\n1,2\n" * 20, pickle.dumps(CODAS(1).fit(X)), archive.getvalue():
        (tmp_path / "other").write_bytes(content)
        with pytest.raises(ModelFileError, match="other is not a codas-gpu model"):
            CODAS.load(tmp_path / "other")


def test_a_cut_off_file_is_refused(saved):
    whole = saved.read_bytes()
    for length in [*range(50, len(whole), 61), len(whole) - 1]:
        saved.write_bytes(whole[:length])
        with pytest.raises(ModelFileError, match="is a damaged model"):
            model_file.load(saved)


def test_a_flipped_bit_is_refused_or_changes_nothing(saved):
    whole, expected = saved.read_bytes(), model_file.load(saved)
    places = [*range(0, len(whole), 7), *range(len(whole) - 150, len(whole))]
    refused = 0
    for at in places:
        saved.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        try:
            np.testing.assert_equal(model_file.load(saved), expected)
        except ModelFileError:
            refused += 1
    assert refused > len(places) / 2


def rewrite(path, name, change):
    """Change one array or one field of the header, and leave the checksums right."""
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    if f"{name}.npy" in members:
        np.save(array := io.BytesIO(), change(np.load(io.BytesIO(members[f"{name}.npy"]))))
        members[f"{name}.npy"] = array.getvalue()
    else:
        header = json.loads(members["codas-gpu.json"])
        members["codas-gpu.json"] = json.dumps(header | {name: change(header[name])})
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)


def test_an_array_that_claims_an_impossible_size_is_damage(saved):
    with zipfile.ZipFile(saved) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**12, 2)}
    np.lib.format.write_array_header_1_0(claim := io.BytesIO(), header)
    with zipfile.ZipFile(saved, "w") as archive:
        for member, content in (members | {"centres.npy": claim.getvalue()}).items():
            archive.writestr(member, content)
    with pytest.raises(ModelFileError, match="is a damaged model"):
        CODAS.load(saved)


def test_a_newer_file_asks_for_an_upgrade(saved):
    rewrite(saved, "version", lambda version: version + 1)
    rewrite(saved, "rules", lambda rules: "of some future kind")
    with pytest.raises(ModelFileError, match=r"format version 3, .* upgrade codas-gpu"):
        CODAS.load(saved)


@pytest.mark.parametrize(
    "name, change, cause",
    [
        ("centres", lambda a: a * np.nan, "centres"),
        ("centres", lambda a: a * 1e101, "centres"),
        ("centres", lambda a: a.astype(np.float32), "centres"),
        ("centres", lambda a: a[:, 0], "centres"),
        ("centres", lambda a: a.astype(object), "centres"),
        ("counts", lambda a: a[1:], "lengths"),
        ("counts", lambda a: a - 1, "counts"),
        ("spreads", lambda a: -a, "spreads"),
        ("spreads", lambda a: a + 1, "spreads"),
        ("ids", lambda a: a + 1000, "ids"),
        ("ids", lambda a: a * 0 - 1, "ids"),
        ("merges", lambda a: np.concatenate([a, a[:, [1, 0, 2]]]), "merges"),
        ("merges", lambda a: a.ravel(), "merges"),
        ("deviation", lambda a: a * 0, "scaling"),
        ("mean", lambda a: a[1:], "scaling"),
        ("seen", lambda seen: seen - 1, "counts"),
        ("seen", lambda seen: 2**63, "counters"),
        ("next_id", float, "counters"),
        ("version", str, "format"),
        ("rules", lambda rules: rules | {"radius": None}, "rules"),
        ("rules", lambda rules: rules | {"half_life": 0}, "half_life"),
        ("rules", lambda rules: {}, "'radius' is missing"),
        ("parameters", lambda given: given | {"scale": "log"}, "scale"),
        ("feature_names", lambda names: names[1:], "feature names"),
        ("clock", lambda clock: clock | {"latest": -1}, "clock"),
        ("kept/rows", lambda a: a[:, :1], "kept rows"),
        ("kept/keys", lambda a: a + 1, "kept rows"),
        ("settled", lambda settled: 10**6, "counters"),
        ("progress", lambda progress: 7, "progress"),
    ],
)
def test_an_impossible_model_is_refused(saved, name, change, cause):
    rewrite(saved, name, change)
    with pytest.raises(ModelFileError, match=f"is a damaged model: .*{cause}"):
        CODAS.load(saved)
