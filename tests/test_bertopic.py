"""Runs the manual's BERTopic recipe. Skipped unless BERTopic, which is large, is installed."""

import re

import numpy as np
import pytest
from sklearn.metrics import adjusted_mutual_info_score

from tests.documents import ROOT, examples
from tests.shared_data import data_file

pytest.importorskip("bertopic")


def run_recipe(batches):
    (code,) = (code for code, need in examples(ROOT / "docs/integrations.md") if need == "BERTopic")
    exec(code, names := {"batches": batches})
    return names["topic_model"], np.array(names["topics"])


def words(model, topic):
    return {word for word, _ in model.get_topic(topic)[:5]}


@pytest.fixture(scope="module")
def banking():
    data = np.load(data_file("banking77.npz"))
    texts, X = data["text"].tolist(), data["X"]
    model, topics = run_recipe(
        (texts[at : at + 1000], X[at : at + 1000]) for at in range(0, len(X), 1000)
    )
    return texts, X, data["y"], model, topics


def test_the_topics_follow_the_intents(banking):
    *_, intents, model, topics = banking
    assert adjusted_mutual_info_score(intents, topics) > 0.65
    assert model.topic_sizes_ == dict(zip(*np.unique(topics, return_counts=True), strict=True))


def test_topics_keep_their_meaning(banking):
    """A topic's documents in the last batches are nearer its early ones than any other topic's."""
    _, X, *_, topics = banking
    early, late = np.arange(len(X)) < 3000, np.arange(len(X)) >= 10_000
    lasting = [
        t for t in range(topics.max() + 1) if min(sum(topics[p] == t) for p in (early, late)) >= 10
    ]
    then, now = (
        np.array([X[part & (topics == t)].mean(axis=0, dtype=float) for t in lasting])
        for part in (early, late)
    )
    nearest = np.linalg.norm(now[:, None] - then, axis=2).argmin(axis=1)
    assert len(lasting) >= 35
    assert np.mean(nearest == np.arange(len(lasting))) >= 0.95


def test_each_topics_words_come_from_its_own_documents(banking):
    texts, *_, model, topics = banking
    analyse = model.vectorizer_model.build_analyzer()
    for topic in np.flatnonzero(np.bincount(topics[topics >= 0]) >= 20).tolist():
        own = " ".join(texts[at] for at in np.flatnonzero(topics == topic))
        assert words(model, topic) <= set(
            analyse(re.sub(r"[^A-Za-z0-9 ]", "", own.replace("\n", " ")))
        )


def test_transform_agrees_with_the_last_batch(banking):
    texts, X, _, model, topics = banking
    assert list(model.transform(texts[13_000:], X[13_000:])[0]) == topics[13_000:].tolist()


def test_a_late_outlier_is_no_topic_and_a_late_theme_is_one():
    axes, themes = np.eye(4), ["apple pear", "engine wheel", "violin cello", "stray remark"]
    batches = [[0] * 9 + [1] * 9, [1] * 9 + [2] * 9 + [3]]
    model, topics = run_recipe(([themes[at] for at in batch], axes[batch]) for batch in batches)
    assert topics[18:].tolist() == [1] * 9 + [2] * 9 + [-1]
    for topic in range(3):
        assert set(themes[topic].split()) <= words(model, topic) - set(themes[topic - 1].split())
