import secrets

import pytest
from hl7apy.parser import parse_message
from hypothesis import given
from hypothesis import strategies as st

from ichtriage.hl7 import inbound
from ichtriage.hl7.message import MessageError, escape, parse
from tests.rig import studies

STUDY = {"PatientID": "P1", "AccessionNumber": "A1"}


def segment(name, **fields):
    values = {int(key[1:]): value for key, value in fields.items()}
    return "|".join([name, *(values.get(number, "") for number in range(1, max(values) + 1))])


def message(kind, *segments, patient="P1", version="2.5.1"):
    control_id = secrets.token_hex(4)
    header = f"MSH|^~\\&|RIS|HOSP|ICHTRIAGE|HOSP|20270102120000||{kind}|{control_id}|P|{version}"
    return "\r".join([header, f"PID|1||{patient}^^^HOSP^MR||Doe^Jan", *segments])


def order(control="NW", priority="R", patient_class="O", accession="A1", **options):
    return message(
        "ORM^O01^ORM_O01",
        f"PV1|1|{patient_class}",
        segment("ORC", f1=control, f2="PLACER", f7=f"^^^^^{priority}"),
        segment("OBR", f1="1", f2="PLACER", f4="CTHEAD", f18=accession),
        **options,
    )


def report(text, status="F"):
    request = segment("OBR", f1="1", f4="CTHEAD", f18="A1", f25=status)
    return message(
        "ORU^R01^ORU_R01", request, segment("OBX", f1="1", f2="TX", f3="GDT", f5=text, f11=status)
    )


def send(site, text):
    """Gives the acknowledgement, once hl7apy has found it valid."""
    ack = parse_message(inbound.answer(site.database, text.encode()).decode(), find_groups=True)
    assert ack.validate()
    return ack


def accepted(site, *texts):
    for text in texts:
        ack = send(site, text)
        assert (ack.msa.msa_1.value, ack.msa.msa_2.value) == ("AA", text.split("|")[9])


OMI = message(
    "OMI^O23^OMI_O23",
    "ORC|NW|PLACER",
    "TQ1|1||||||||S",
    "OBR|1|PLACER||CTHEAD",
    "IPC|A1|RP|1.2.3|SPS",
)


@pytest.mark.parametrize(
    "text",
    [order(priority="S"), order(priority="S", version="2.3.1"), order(patient_class="E"), OMI],
)
@pytest.mark.parametrize("order_first", [True, False])
def test_a_stat_order_or_an_emergency_makes_the_study_stat_whichever_comes_first(
    site, text, order_first
):
    accepted(site, *[text] * order_first)
    uid = site.add(**STUDY)
    accepted(site, text)
    assert site.study(uid).ordered_priority == site.study(uid).priority == "stat"


def test_no_order_update_lowers_a_bump_and_cancelling_hides_nothing(site):
    uid = site.add("positive", **STUDY)
    accepted(site, order(priority="S"), order("XO", "R"))
    assert (site.study(uid).ordered_priority, site.study(uid).priority) == ("routine", "stat")
    accepted(site, message("ORM^O01", "ORC|CA|PLACER"))
    assert (site.listed(), site.actions(uid)[-1]) == ([uid], "order_cancelled")


def test_matching_needs_the_accession_number_and_the_patient_and_the_rest_is_listed(site):
    uids = [site.add(**STUDY), site.add(PatientID="", AccessionNumber="A2")]
    accepted(
        site,
        order(priority="S", patient="OTHER"),
        order(priority="S", accession="A2"),
        order(accession="A3"),
    )
    assert [site.study(uid).priority for uid in uids] == ["routine"] * 2
    listed = site.client().get("/api/v1/admin/unmatched").json()["items"]
    assert {item["accession_number"]: item["accession_under_other_patient"] for item in listed} == {
        "A1": True,
        "A2": True,
        "A3": False,
    }


def test_a_report_takes_the_study_off_and_a_correction_updates_its_label(site):
    uid = site.add(**STUDY)
    accepted(site, report("Draft", "I"))
    assert site.listed() == [uid]
    accepted(site, report("No acute haemorrhage.", "P"))
    assert (site.listed(), site.study(uid).report.ich, site.study(uid).report.is_derived) == (
        [],
        False,
        True,
    )
    accepted(
        site,
        report("IMPRESSION:\\.br\\Thin left subdural haematoma.", "C"),
        report("Normal study.", "P"),
    )
    assert site.study(uid).report.ich is True


def test_a_readers_own_answer_outranks_a_derived_one(site):
    uid = site.add(**STUDY)
    accepted(site, report("No haemorrhage.", "P"))
    site.post(uid, "report", ich=True)
    accepted(site, report("No haemorrhage."))
    assert (site.study(uid).report.ich, site.study(uid).report.is_derived) == (True, False)


def test_a_report_may_come_first_and_a_bleed_in_the_images_that_follow_is_still_shown(site):
    accepted(site, report("No haemorrhage."))
    site.wait(seconds=1)
    images = studies.head(size=32, thickness_mm=80, **STUDY)
    uid = site.receive(images)
    assert site.listed() == []
    site.judge(images, "positive")
    assert site.listed() == [uid]


def test_a_message_sent_twice_has_its_effect_once(site):
    uid, stat = site.add(**STUDY), order(priority="S")
    accepted(site, stat, order("XO", "R"), stat.replace("120000", "120500"))
    assert site.study(uid).priority == "routine"


def test_updates_and_merges_are_applied_also_to_images_that_come_later(site):
    before = site.add(PatientID="TEMP", AccessionNumber="A1")
    accepted(site, order(priority="S"), message("ADT^A40^ADT_A39", "MRG|TEMP^^^HOSP^MR"))
    accepted(site, message("ADT^A08").replace("Doe^Jan", "Roe^Jan"), message("ADT^A01"))
    study = site.study(before)
    assert (study.patient_id, study.patient_name, study.priority) == ("P1", "Roe^Jan", "stat")
    assert site.study(site.add(PatientID="TEMP")).patient_id == "P1"


@pytest.mark.parametrize(
    ("text", "code", "cause"),
    [
        ("hello", "AR", "MSH"),
        (message("SIU^S12"), "AR", "MSH-9"),
        (order(patient=""), "AE", "PID-3"),
        (order(control=""), "AE", "ORC-1"),
        (message("ORM^O01"), "AE", "ORC segment"),
        (message("ORM^O01", "ORC|NW"), "AE", "accession number"),
        (message("ADT^A40"), "AE", "MRG"),
        (report("No haemorrhage", ""), "AE", "OBR-25"),
    ],
)
def test_a_malformed_message_gets_an_error_that_names_the_cause(site, text, code, cause):
    ack = send(site, text)
    assert ack.msa.msa_1.value == code
    assert cause in ack.err.err_8.value


@given(
    st.text(
        st.characters(min_codepoint=33, codec="utf-8", exclude_categories=["Z", "C"]), max_size=30
    )
)
def test_any_text_survives_escaping(text):
    (_, note) = parse(f"MSH|^~\\&|\rNTE|{escape(text)}|end".encode())
    assert (note.value(1), note.value(2)) == ("" if text == '""' else text, "end")


@given(st.text("MSH|^~\\&\r\nPID.sp9X", max_size=60))
def test_the_parser_either_reads_a_message_or_says_why_not(text):
    try:
        segments = parse(f"MSH|^~\\&|{text}".encode())
    except MessageError:
        return
    assert all(
        len(part.text(number)) <= 4 * len(text) + 4 for part in segments for number in range(3, 6)
    )
