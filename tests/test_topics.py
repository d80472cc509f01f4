"""What BERTopic expects of its clusterer. tests/test_bertopic.py runs the real one."""

import numpy as np
import pytest

from codas_gpu import CODAS
from codas_gpu.topics import OnlineTopics


def column(*values):
    return np.array(values, float)[:, None]


@pytest.mark.parametrize("compute_labels", [True, False])
def test_numbers_have_no_gaps_and_never_change(compute_labels):
    topics = OnlineTopics(CODAS(1.0, 2, compute_labels=compute_labels))
    first = column(0, 0, 2.4, 2.4, 1.2, 1.2, 10, 10, 50)  # id 1 is merged into id 0
    assert topics.partial_fit(first).labels_.tolist() == [0] * 6 + [1, 1, -1]
    assert topics.partial_fit(column(20, 20, 10, 60)).labels_.tolist() == [2, 2, 1, -1]
    assert topics.predict(column(20, 10, 0, 50)).tolist() == [2, 1, 0, -1]


def test_the_first_batch_always_has_noise_and_later_ones_need_none():
    topics, rows = OnlineTopics(CODAS(1.0, 1)), column(0, 0.4, 10, 10.1)
    assert topics.partial_fit(rows).labels_.tolist() == [0, -1, 1, 1]
    assert topics.partial_fit(rows).labels_.tolist() == [0, 0, 1, 1]


def test_a_cluster_is_no_topic_until_it_has_a_document():
    topics = OnlineTopics(CODAS(1.0, 2).fit(column(0, 0, 10, 10)))
    assert topics.partial_fit(column(10, 50)).labels_.tolist() == [0, -1]
    assert topics.predict(column(0, 10)).tolist() == [-1, 0]
