"""What the worker does while a study is still arriving."""

from pydicom import uid

from ichtriage.imaging import decoding
from tests.rig.studies import compressed, head


def asked_of_children(monkeypatch):
    asked, ask = [], decoding._Child.ask
    monkeypatch.setattr(
        decoding._Child, "ask", lambda child, frame: (asked.append(frame), ask(child, frame))
    )
    return asked


def bleed(**tags):
    return compressed(head(True, thickness_mm=10, **tags), uid.JPEGLSLossless)


def test_frames_are_decoded_once_and_before_their_study_is_due(site, monkeypatch):
    asked = asked_of_children(monkeypatch)
    study_uid = site.receive(bleed(), release=False)
    site.work()
    assert len(asked) == 15
    assert site.study(study_uid).triage.status == "pending"
    site.wait(seconds=3)
    site.work()
    assert len(asked) == 15
    assert site.study(study_uid).triage.score == site.score(bleed()).triage.score > 0.5


def test_frames_that_there_was_no_room_for_are_decoded_again(site, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_AHEAD_BYTES", 5 * 2 * 128**2)
    asked = asked_of_children(monkeypatch)
    study_uid = site.receive(bleed(size=128), release=False)
    site.work()
    site.wait(seconds=3)
    site.work()
    assert len(asked) == 15 + 10
    assert site.study(study_uid).triage.status == "positive"


def test_a_series_that_will_not_be_scored_is_not_decoded(site, monkeypatch):
    asked = asked_of_children(monkeypatch)
    site.receive(bleed(ConvolutionKernel="BONE"), release=False)
    site.work()
    assert not asked
