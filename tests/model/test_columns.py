"""Telling ids and times from measurements."""

import subprocess
import sys

import numpy as np
import pytest

from codas_gpu.model.columns import Kind, judge_numbers
from tests.shared_data import data_file

RNG = np.random.default_rng(0)
MEASURED, COUNT = RNG.normal(size=600), np.arange(600)
RANDOM_IDS = RNG.integers(10**5, 10**6, 600)
INCOMES = RNG.normal(RNG.choice([30e3, 60e3, 120e3], 600), 5e3).round()


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("customerId", RANDOM_IDS, Kind.IDS),
        ("zeile", COUNT + 5, Kind.IDS),
        ("zeile", RNG.permutation(600), Kind.IDS),
        ("row", RNG.permutation(10**4)[:600], Kind.IDS),
        ("cluster", COUNT % 3, Kind.IDS),
        ("wann", 1.7e9 + RANDOM_IDS / 7, Kind.TIMES),
        ("wann", 1.7e18 + RANDOM_IDS * 1e9, Kind.TIMES),
        ("day", 20240101 + COUNT % 28, Kind.TIMES),
        ("time", COUNT / 10, Kind.TIMES),
        ("start date", 45292.5 + COUNT % 9, Kind.TIMES),
        ("account", RANDOM_IDS, Kind.DOUBTFUL),
        ("account", np.cumsum(RANDOM_IDS % 9 + 1) ** 2, Kind.DOUBTFUL),
        ("Id", MEASURED, Kind.NUMBERS),
        ("row", COUNT // 20, Kind.NUMBERS),
        ("response_time", INCOMES, Kind.NUMBERS),
        ("amount paid", INCOMES, Kind.NUMBERS),
        ("android", COUNT % 3 > 0, Kind.NUMBERS),
        ("age", RNG.integers(18, 80, 600), Kind.NUMBERS),
        ("x", COUNT / 10, Kind.NUMBERS),
    ],
)
def test_a_column_is_judged_by_its_values_and_its_name_in_any_case(name, values, expected):
    for spelling in (name, name.lower(), name.upper()):
        kinds = judge_numbers([spelling, "y"], np.column_stack([values, MEASURED]))
        assert kinds == [expected, Kind.NUMBERS]


def test_values_alone_do_not_rule_out_every_column_or_one_that_decides_nothing():
    for columns in ([COUNT, COUNT], [RANDOM_IDS, RANDOM_IDS[::-1]], [RANDOM_IDS, MEASURED * 1e5]):
        assert judge_numbers(["x", "y"], np.column_stack(columns)) == [Kind.NUMBERS] * 2


def test_no_column_of_real_data_is_taken_for_an_id():
    kdd = data_file("kdd99.npz")
    for path in [kdd, *kdd.parent.glob("shapes/*.npz"), *kdd.parent.glob("paper/*.npz")]:
        X = np.load(path)["X"]
        assert set(judge_numbers(["x"] * X.shape[1], X)) == {Kind.NUMBERS}, path.name


def test_the_rules_need_neither_numba_nor_scikit_learn():
    code = "import sys, codas_gpu.model.frames; assert not {'numba', 'sklearn'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
