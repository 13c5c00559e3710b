import numpy as np
import pytest
from scipy import stats

from ichtriage import statistics
from ichtriage.comparison import Call, compare

HIT, QUIET, UNASSESSED = Call(True, 0.9), Call(False, 0.1), Call(False, None)


@pytest.mark.parametrize(("gained", "lost"), [(1, 0), (6, 0), (3, 12), (40, 40)])
def test_mcnemar_agrees_with_scipy(gained, lost):
    expected = stats.binomtest(gained, gained + lost).pvalue
    assert statistics.mcnemar_p_value(gained, lost) == pytest.approx(expected)


def test_the_paired_interval_holds_the_true_gain_19_times_in_20():
    draws = np.random.default_rng(0).multinomial(60, [0.15, 0.05, 0.8], size=2000)
    intervals = [statistics.paired_gain(gained, lost, 60) for gained, lost, _ in draws]
    assert 0.94 <= np.mean([gain.low <= 0.1 <= gain.high for gain in intervals]) <= 0.98


def test_two_models_that_are_equally_good_differ_in_auc_once_in_20():
    rng, labels = np.random.default_rng(0), np.arange(100) % 2
    shared = labels + rng.normal(size=(1000, 1, 100))
    pairs = shared + rng.normal(size=(1000, 2, 100))
    p_values = np.array([statistics.auc_gain_p_value(labels, *pair) for pair in pairs])
    assert 0.03 <= (p_values < 0.05).mean() <= 0.07


@pytest.mark.parametrize(("found", "conclusion"), [(5, "within chance"), (6, "better")])
def test_a_gain_is_beyond_chance_only_with_enough_disagreements(found, conclusion):
    labels = [True] * found + [False]
    baseline, new = [QUIET] * (found + 1), [HIT] * found + [QUIET]
    differences = compare(labels, baseline, new)
    assert differences["sensitivity"].conclusion == conclusion
    assert differences["specificity"].p_value == 1
    assert differences["auc"].conclusion == "too few to say"
    assert compare(labels, new, baseline)["sensitivity"].gain.value == -1


def test_an_unassessed_bleed_is_a_miss_and_an_unassessed_normal_is_left_out():
    differences = compare([True, False, False], [HIT, HIT, QUIET], [UNASSESSED, UNASSESSED, QUIET])
    assert differences["sensitivity"].new.value == 0
    assert differences["specificity"].gain.n == 1
    assert differences["specificity"].gain.value == 0
