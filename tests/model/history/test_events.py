from collections import Counter
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from codas_gpu import CODAS, datasets
from codas_gpu.core.parameters import Parameters
from codas_gpu.model.history import news, records
from codas_gpu.model.model import Model
from codas_gpu.model.model_file.contents import differences
from tests.model.history.scenes import CORNERS, blobs, eventful, moving_pair, with_noise

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")

GIVEN = (0.5, 5, 2.0)
given_or_tuned = pytest.mark.parametrize("rules", [GIVEN, ()], ids=["given", "tuned"])


def told(model, after):
    """The events since the row `after`, by which the first clusters are all known."""
    return [event for event in model.events().to_pylist() if event["row"] >= after]


@given_or_tuned
@pytest.mark.parametrize("half_life", [None, 1000])
def test_a_new_cluster_is_born_once_and_soon(rules, half_life):
    rng = np.random.default_rng(0)
    X = np.concatenate([blobs(rng, CORNERS[:3], 6000), blobs(rng, CORNERS, 4000)])
    model = CODAS(*rules, half_life=half_life).partial_fit(X)
    birth, *others = told(model, after=2000)
    assert birth["event"] == "born" and 6000 < birth["row"] < (6500 if rules else 8000)
    assert model.resolve([birth["cluster"]]) == model.predict(CORNERS[3:])
    assert [event["event"] for event in others] in ([], ["merged"])  # a fragment had a lower id


@given_or_tuned
def test_a_cluster_that_gets_no_more_samples_dies(rules):
    rng = np.random.default_rng(0)
    model = CODAS(*rules, half_life=1000).partial_fit(blobs(rng, CORNERS[:3], 4000))
    doomed = model.predict(CORNERS[2:3])[0]
    model.partial_fit(blobs(rng, CORNERS[:2], 12000))
    assert [(e["event"], e["cluster"], e["other"]) for e in told(model, 2000)] == [
        ("died", doomed, None)
    ]


@given_or_tuned
@pytest.mark.parametrize("kind, gaps", [("merged", (8, 0)), ("split", (0, 8))])
def test_clusters_that_meet_merge_and_one_that_parts_splits(rules, kind, gaps):
    X = moving_pair(np.random.default_rng(0), 24000, *gaps)
    model = CODAS(*rules, half_life=1000).partial_fit(X[:5000])
    before = model.predict([[-gaps[0] / 2, 0], [gaps[0] / 2, 0]])
    after = model.partial_fit(X[5000:]).predict([[-gaps[1] / 2, 0], [gaps[1] / 2, 0]])
    events = [(e["event"], e["cluster"], e["other"]) for e in told(model, 5000)]
    if kind == "split":  # the part that left may since have merged into a fragment with a lower id
        events = [(name, *model.resolve(ids).tolist()) for name, *ids in events]
    assert (kind, max(*before, *after), min(*before, *after)) in events
    assert len(events) == 1 if rules else len(events) <= 3


@given_or_tuned
@pytest.mark.parametrize("half_life", [None, 2000])
def test_a_steady_stream_with_noise_has_little_news(rules, half_life):
    rng = np.random.default_rng(0)
    X = with_noise(rng, blobs(rng, CORNERS[:3], 40000), 0.05)
    model = CODAS(*rules, half_life=half_life).partial_fit(X)
    assert half_life or not rules or model.n_clusters_ > 3  # noise has made clusters of its own
    assert len(told(model, 0)) == 3 if rules else len(told(model, 2000)) <= 2


@pytest.mark.parametrize("rules", [(0.4, 3, 1.8), (0.4,), ()], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_following_the_events_gives_clusters_that_exist(rules, seed):
    X = eventful(np.random.default_rng(seed), 4000)
    model, known = CODAS(*rules, half_life=300).partial_fit(X), set()
    for event in model.recluster(link=1.2).events().to_pylist():
        kind, cluster, other = event["event"], event["cluster"], event["other"]
        assert (cluster in known) == (kind in ("merged", "died"))
        assert kind != "split" or other in known
        known = known ^ {cluster} | ({other} if kind == "merged" else set())
    assert known and known <= set(model.clusters()["cluster"].to_pylist())


def test_clusters_die_by_the_clock_in_a_quiet_spell():
    start = datetime(2024, 1, 1, tzinfo=UTC)
    X, later = blobs(np.random.default_rng(0), CORNERS[:2], 1000), start + timedelta(90)
    model = CODAS(*GIVEN, half_life="1d").partial_fit(X, timestamps=start)
    events = model.partial_fit(X[:1], timestamps=later).events()
    assert events["event"].to_pylist() == ["born", "born", "died", "died"]
    assert events["row"].to_pylist()[2:] == [1000, 1000]
    days = [(time - start) / timedelta(1) for time in events["time"].to_pylist()]
    assert days[:2] == [0, 0] and set(days[2:]) <= {5, 6}  # counts of about 80 fall below 5


def test_rows_that_weigh_nothing_move_the_clock_alike_however_they_are_cut():
    X, times = np.zeros((60, 1)), np.r_[np.zeros(30), np.arange(1, 31) * 86400]
    weights = np.r_[np.ones(30), np.zeros(29), 1]
    whole, single = (CODAS(*GIVEN, half_life="2d") for _ in range(2))
    whole.partial_fit(X, None, weights, timestamps=times)
    for row in range(60):
        single.partial_fit(X[:1], None, weights[row], timestamps=times[row])
    assert whole.events()["event"].to_pylist() == ["born", "died"]
    assert not differences(whole.snapshot(), single.snapshot())


def test_fit_renumbers_pieces_that_have_yet_to_be_announced():
    model = CODAS(min_samples=2).fit(datasets.spiral()[0])
    assert set(model.events()["cluster"].to_pylist()) & set(model.labels_)


@given_or_tuned
def test_fit_tells_of_its_clusters_under_their_final_ids(rules):
    model = CODAS(*rules).fit(blobs(np.random.default_rng(0), CORNERS, 3000))
    assert sorted(model.events()["cluster"].to_pylist()) == sorted(model.predict(CORNERS))
    assert set(model.events()["event"].to_pylist()) == {"born"}


def test_after_fit_a_cluster_that_is_gone_has_a_negative_id():
    rng = np.random.default_rng(0)
    X = np.concatenate([blobs(rng, CORNERS[:1], 500), blobs(rng, CORNERS[1:2], 4000)])
    events = CODAS(*GIVEN, half_life=300).fit(X).events().to_pylist()
    assert [(e["event"], e["cluster"]) for e in events] == [("born", -2), ("born", 0), ("died", -2)]


def test_the_log_is_bounded_yet_a_call_can_report_all_its_events(monkeypatch):
    monkeypatch.setattr(news, "MOST_EVENTS", 10)
    monkeypatch.setattr(records, "MOST_EVENTS", 10)
    X = np.repeat(np.arange(300.0) * 10, 30)[:, None]
    model, births = Model.for_stream(Parameters(*GIVEN), 1), []
    for part in np.split(X, 3):
        count = model.n_events
        model.learn(part)
        births += model.events(since=count)["cluster"].to_pylist()
    assert births == list(range(300)) and model.events(since=300).num_rows == 0
    assert model.events()["cluster"].to_pylist() == births[-10:]
    assert model.events(since=0).num_rows == 110
    assert Model(model.snapshot()).n_events == 300


def test_a_long_stream_keeps_a_history_of_bounded_size():
    rng, model, sizes = np.random.default_rng(0), CODAS(0.3, 3, 1.8, half_life=1000), []
    for _ in range(4):
        model.partial_fit_predict(blobs(rng, CORNERS, 100_000))
        history = model.snapshot().history
        sizes.append(sum(array.nbytes for name, array in history.items() if name != "frames"))
        assert 64 <= len(history["frames"]) < 128
    assert sizes[-1] < 1.3 * sizes[0]
    assert Counter(model.events()["event"].to_pylist())["born"] == 4
