"""Each function of docs/recipes.md gives the right result."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.documents import ROOT, examples

pytestmark = pytest.mark.filterwarnings("error::codas_gpu.ParameterWarning")

PAGE = ROOT / "docs" / "recipes.md"


@pytest.fixture(scope="module")
def recipes():
    names = {}
    for code, _ in examples(PAGE):
        exec(code, names)
    return SimpleNamespace(**names)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def test_the_monitor_tells_of_a_new_topic_once(recipes, tmp_path):
    rng = np.random.default_rng(0)
    topics, nights = unit(rng.normal(size=(9, 64))), []
    for day in range(14):
        y = rng.integers(0, 8 if day < 10 else 9, 250)
        vectors = unit(topics[y] + rng.normal(0, 0.05, (250, 64)))
        time = np.datetime64("2024-03-01") + np.timedelta64(day, "D")
        texts = [f"topic {each}" for each in y]
        nights.append(list(recipes.new_topics(texts, vectors, time, tmp_path / "model").values()))
    assert nights[3:] == [[]] * 7 + [[["topic 8"] * 3]] + [[]] * 3


def telemetry(rng, n):
    """Load, temperature and traffic of a machine that is idle or busy."""
    load = rng.choice([0.1, 0.7], n) + rng.normal(0, 0.03, n)
    return np.c_[load, 40 + 30 * load + rng.normal(0, 1, n), 1e6 * load + rng.normal(0, 3e4, n)]


@pytest.mark.parametrize("learns", [True, False])
def test_the_alarm_sounds_throughout_a_burst_and_seldom_otherwise(recipes, learns):
    rng = np.random.default_rng(0)
    alarm, rows = (
        recipes.telemetry_alarm(telemetry(rng, 10_000), learns=learns),
        telemetry(rng, 6000),
    )
    rows[3000:3300] = rng.normal([0.1, 61, 1e5], 0.001, (300, 3))  # hot though idle
    sounded = np.concatenate([alarm(part) for part in np.split(rows, 60)])
    assert sounded[3000:3300].all() and sounded.sum() < 300 + 30


def test_only_an_alarm_that_does_not_learn_goes_on_reporting_a_drift(recipes):
    rng = np.random.default_rng(0)
    normal, worn = telemetry(rng, 4000), telemetry(rng, 40_000)
    worn[:, 1] += np.minimum(np.arange(40_000) / 3000, 8)
    assert recipes.telemetry_alarm(normal, learns=False)(worn)[-2000:].mean() > 0.95
    assert recipes.telemetry_alarm(normal, learns=True)(worn)[-2000:].mean() < 0.02


def test_each_near_duplicate_names_the_first_of_its_group(recipes):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 1500, 2000)
    vectors = (rng.normal(size=(1500, 48))[y] + rng.normal(0, 0.1, (2000, 48))) * rng.uniform(
        1, 9, (2000, 1)
    )
    _, firsts, groups = np.unique(y, return_index=True, return_inverse=True)
    assert np.array_equal(recipes.rows_to_keep(vectors), firsts[groups])


@pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")
def test_the_threshold_is_a_cosine(recipes):
    angles = np.arccos([1, 0.9501, 1, 0.9499]) + np.array([0, 0, 2, 2])
    vectors = np.vstack([np.c_[np.cos(angles), np.sin(angles)], [0, 0]])
    assert recipes.rows_to_keep(vectors).tolist() == [0, 0, 2, 3, 4]


def test_places_are_found_at_any_latitude_and_across_the_date_line(recipes):
    rng, metre = np.random.default_rng(0), 1 / 111_195  # in degrees of latitude
    middles = np.array([[51.5, -0.12], [51.5 + 400 * metre, -0.12], [78.2, 15.6], [-16.8, 180]])
    y = rng.integers(0, 4, 1200)
    north = middles[y, 0] + rng.normal(0, 15 * metre, 1200)
    east = middles[y, 1] + rng.normal(0, 15 * metre, 1200) / np.cos(np.radians(north))
    labels, found = recipes.places([*north, 0], [*((east + 180) % 360 - 180), 0])
    assert len(found) == 4 and labels[-1] == -1
    for place, middle in enumerate(middles):
        (label,) = set(labels[:-1][y == place]) - {-1}
        gaps = (np.array(found[label]) - middle + 180) % 360 - 180
        assert np.hypot(gaps[0], gaps[1] * np.cos(np.radians(middle[0]))) < 30 * metre


def test_log_lines_are_counted_by_template(recipes):
    rng = np.random.default_rng(0)
    forms = [
        "Accepted password for {user} from 10.0.0.{n} port {n} over ssh",
        "Connection closed by 10.0.0.{n}",
        "Disk sda{n} is {n}% full",
        "Job job_{n} finished in {n} ms",
    ]
    y = rng.choice(4, 1000, p=[0.4, 0.3, 0.299, 0.001])
    y[-1] = 3
    lines = [forms[k].format(user=rng.choice(["ann", "bo", "cy"]), n=rng.integers(99)) for k in y]
    found = {y[lines.index(line)]: count for line, count in recipes.templates(lines).items()}
    assert found == dict(enumerate(np.bincount(y)))
