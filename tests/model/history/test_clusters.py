from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest

from codas_gpu import CODAS, ModelFileError, datasets
from codas_gpu.model import model_file
from codas_gpu.model.merging import merged
from codas_gpu.model.model import Model
from tests.documents import ROOT
from tests.model.history.scenes import CORNERS, blobs

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")


def test_the_table_of_a_stream_that_can_be_followed_by_hand():
    X = np.array([[9.0], [0.0], [0.3], [5.0], [5.2], [5.1], [0.1], [5.0]])
    assert CODAS(1, 2, 1.5).partial_fit(X).clusters().to_pydict() == {
        "cluster": [1, 0],
        "size": [4, 3],
        "micro_clusters": [1, 1],
        "first_seen": [3, 1],
        "last_seen": [7, 6],
        "exemplars": [[7, 5, 4], [6, 2]],
        "center": [[5.0], [0.0]],
    }


def test_with_timestamps_first_and_last_seen_are_times():
    times = [datetime(2024, 1, day, tzinfo=UTC) for day in (1, 2, 9, 3)]
    (row,) = CODAS(1, 2, 1.5).fit([[9], [0], [0], [0]], timestamps=times).clusters().to_pylist()
    assert (row["first_seen"], row["last_seen"]) == (times[1], times[2])


def test_a_model_without_clusters_has_empty_tables_of_the_same_types():
    none, some = CODAS(1, 5, 1.5).fit([[0.0]]), CODAS(1, 5, 1.5).fit([[0.0]] * 30)
    assert none.clusters() == some.clusters()[:0] and none.events() == some.events()[:0]
    assert none.clusters().schema.field("exemplars").type == pa.list_(pa.int64())


def test_centres_are_in_the_inputs_units():
    X = blobs(np.random.default_rng(0), CORNERS, 4000) * [1, 1000] + 50
    table = CODAS(0.2, 5, 2, scale="standard").fit(X).clusters()
    centres = (np.array(table["center"].to_pylist()) - 50) / [1, 1000]
    assert np.abs(centres[:, None] - CORNERS).max(axis=2).min(axis=0).max() < 0.1


def assert_typical(model, X):
    """The exemplars of the larger clusters are members, and nearer the middle than most."""
    labels, ranks = model.predict(X), []
    for cluster in model.clusters().to_pylist():
        if cluster["size"] >= 30:
            members = X[labels == cluster["cluster"]]
            gaps = np.linalg.norm(X - members.mean(axis=0), axis=1)
            others = gaps[labels == cluster["cluster"]]
            ranks += [np.mean(others < gaps[row]) for row in cluster["exemplars"]]
            assert len(set(cluster["exemplars"])) == 3
    assert len(ranks) >= 12 and np.mean(ranks) < 0.4  # that of random members is 0.5


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("half_life", [None, 2000])
@pytest.mark.parametrize("kind", ["plane", "embeddings"])
def test_exemplars_are_more_typical_than_a_random_member(kind, half_life, method):
    if kind == "plane":
        X = blobs(np.random.default_rng(0), CORNERS, 5000)
    else:
        X = datasets.embeddings(3000, 64, 12)[0]
    assert_typical(getattr(CODAS(half_life=half_life), method)(X), X)


def test_exemplars_follow_a_stream_that_forgets():
    X = datasets.blobs(60_000, 16, 4)[0]
    model = CODAS(datasets.blob_radius(16), 5, 1.5, half_life=500).partial_fit(X)
    assert np.min(model.clusters()["exemplars"].to_pylist()) > 50_000


def test_merged_shards_keep_their_rows():
    rng = np.random.default_rng(0)
    parts = blobs(rng, CORNERS[:3], 2000), blobs(rng, CORNERS[1:], 2000)
    shards = [CODAS(0.5, 5, 2).partial_fit(part).snapshot() for part in parts]
    model = Model(merged(*shards, "cpu"))
    model.finish()
    assert_typical(model, np.concatenate(parts))
    table = {row["cluster"]: row for row in model.clusters().to_pylist()}
    early, _, _, late = (table[label] for label in model.predict(CORNERS))
    assert early["first_seen"] < 50 and 1950 < early["last_seen"] < 2000
    assert 2000 <= late["first_seen"] < 2050 and late["last_seen"] > 3950
    assert model.events()["event"].to_pylist() == ["born"] * 4


def test_a_version_1_model_has_a_table_and_no_news():
    model = CODAS.load(ROOT / "tests" / "fixtures" / "version-1.codas")
    table = model.clusters()
    assert sum(table["size"].to_pylist()) == model.micro_counts_[model.micro_labels_ >= 0].sum()
    assert table["exemplars"].to_pylist() == [[]] * model.n_clusters_
    assert model.events().num_rows == 0


@pytest.mark.parametrize(
    "array, field, value",
    [
        ("micro", "slot", 99),
        ("micro", "size", 0),
        ("micro", "exemplars", 10**6),
        ("clusters", "origin", 99),
        ("totals", "n_slots", 99),
        ("totals", "n_frames", 999),
        ("events", "kind", 4),
        ("renewal", "due", 0),
        ("renewal", "radius", np.nan),
    ],
)
def test_a_file_with_an_impossible_history_is_refused(array, field, value, tmp_path):
    snapshot = CODAS(0.5, 5, 2).fit(blobs(np.random.default_rng(0), CORNERS, 500)).snapshot()
    snapshot.history[array][field][0] = value
    model_file.save(snapshot, tmp_path / "model")
    with pytest.raises(ModelFileError, match="invalid history"):
        CODAS.load(tmp_path / "model")
