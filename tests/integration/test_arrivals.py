"""What a further image, or another copy of one, does to its study."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from datetime import timedelta

import pytest
from sqlalchemy import exc, select, text

from ichtriage.database.tables.studies import Instance
from ichtriage.dicom.statuses import RefusedError
from ichtriage.reasons import Reason
from ichtriage.worklist import arrivals
from tests.rig import studies
from tests.rig.studies import as_new_series, tagged

SMALL = {"size": 128, "thickness_mm": 10}


def tiny(**tags):
    return studies.head(size=32, thickness_mm=80, **tags)


def dated(moment, *levels):
    return {
        f"{level}{part}": f"{moment:{form}}"
        for level in levels
        for part, form in (("Date", "%Y%m%d"), ("Time", "%H%M%S"))
    }


@pytest.fixture
def site(open_site):
    return open_site(hl7_destinations="127.0.0.1:1")


@pytest.mark.parametrize("recent", ["Series", "Acquisition"])
def test_an_old_study_date_alone_makes_no_prior(site, recent):
    times = dated(site.now - timedelta(days=400), "Study") | dated(site.now, recent)
    assert not site.study(site.judge(tiny(**times), "positive")).is_prior
    assert len(site.alerts()) == 1


def test_a_prior_whose_date_is_corrected_stops_being_one_and_alerts(site):
    images = tiny(**dated(site.now - timedelta(days=400), "Study", "Series", "Acquisition"))
    uid = site.judge(images, "positive")
    assert site.study(uid).is_prior
    assert site.alerts() == []
    corrected = site.now.replace(microsecond=0) - timedelta(hours=1)
    site.judge(tagged(images, **dated(corrected, "Study")), "positive")
    assert not site.study(uid).is_prior
    assert site.study(uid).performed_at == corrected
    assert len(site.alerts()) == 1


def test_a_copy_that_is_cut_short_replaces_no_good_one_and_a_good_one_replaces_it(site):
    images = studies.head(**SMALL)
    short = tagged(images[5:6], PixelData=images[5].PixelData[:1000])
    assert site.score(images[:5] + short + images[6:]).triage.status == "failed"
    mended = site.score(images[5:6])
    assert mended.triage.status == "negative"
    assert site.score(short) == site.score(tagged(images[5:6], PixelData=None)) == mended


def test_a_head_that_is_added_to_a_chest_study_is_listed_before_any_worker_sees_it(site):
    chest = tiny()
    uid = site.judge(chest, "not_assessed", reason=Reason.NOT_HEAD)
    assert site.listed() == []
    site.receive(as_new_series(tiny(), of=chest)[:1], release=False)
    assert site.listed() == [uid]


def stored_files(site):
    with site.database.read() as tx:
        keys = tx.session.scalars(select(Instance.spool_key)).all()
    return [site.spool.in_place(key) for key in keys]


def test_senders_that_race_with_the_same_images_store_each_once(site):
    images = studies.head(size=32, thickness_mm=4)
    with ThreadPoolExecutor(4) as senders:
        (uid,) = set(senders.map(site.receive, [deepcopy(images) for _ in range(4)]))
    assert site.study(uid).image_count == len(images)
    assert sorted(stored_files(site)) == sorted(site.spool.root.rglob("*.dcm"))
    assert len(stored_files(site)) == len(images)


def test_an_image_whose_commit_went_unanswered_keeps_its_bytes(site, monkeypatch):
    images, index_next = tiny(), arrivals.index_next

    def unanswered(direct, *arguments):
        index_next(direct, *arguments)
        direct.connection.commit()
        raise ConnectionResetError

    site.receive(images[:1], release=False)
    with monkeypatch.context() as patch, pytest.raises(RefusedError):
        patch.setattr(arrivals, "index_next", unanswered)
        site.receive(images[1:2])
    site.receive(images[1:2])
    assert [path.exists() for path in stored_files(site)] == [True, True]


def test_a_wrong_column_is_our_bug_and_no_outage(site):
    with pytest.raises(exc.DBAPIError, match="no_such_column"), site.database.read() as tx:
        tx.session.execute(text("SELECT no_such_column FROM studies"))
