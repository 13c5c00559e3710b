from datetime import date, timedelta

import numpy as np
import pytest

from ichtriage.outcomes.drift import DriftPoint, change_in

FIRST = date(2026, 1, 1)


def change(positives, studies):
    return change_in(
        [
            DriftPoint(
                start=FIRST + timedelta(day),
                studies=studies,
                positives=count,
                mean_score=0.2,
                positive_share=count / studies,
            )
            for day, count in enumerate(positives)
        ]
    )


@pytest.mark.parametrize(("studies", "share"), [(3, 0.05), (40, 0.1), (40, 0.6)])
def test_a_steady_scanner_is_seldom_warned_of(studies, share):
    months = np.random.default_rng(0).binomial(studies, share, size=(500, 30))
    assert np.mean([change(month, studies) is not None for month in months]) <= 0.01


@pytest.mark.parametrize(("usual", "lately", "days"), [(4, 20, 2), (4, 10, 7), (4, 0, 7)])
def test_a_rise_or_a_fall_is_dated(usual, lately, days):
    found = change([usual] * (30 - days) + [lately] * days, 40)
    assert found.since == FIRST + timedelta(30 - days)
    assert found.share_before.value == usual / 40
    assert found.share_since.value == lately / 40


def test_no_positives_one_day_and_a_small_change_among_many_raise_no_warning():
    assert change([0] * 30, 40) is change([9], 40) is None
    assert change([1000] * 15 + [1200] * 15, 10_000) is None
