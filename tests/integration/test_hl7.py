"""Orders and patient updates, and how they find their studies."""

from itertools import count

import pytest

from tests.rig.feed import STUDY, accepted, message, order, report, request, send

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
    ids=["stat", "version 2.3.1", "emergency", "OMI"],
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
    assert site.study(uid).ordered_priority == "routine"
    assert site.study(uid).priority == "stat"
    accepted(site, message("ORM^O01", "ORC|CA|PLACER"))
    assert site.listed() == [uid]
    assert site.actions(uid)[-1] == "order_cancelled"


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


def test_a_message_sent_twice_has_its_effect_once(site):
    uid, stat = site.add(**STUDY), order(priority="S")
    accepted(site, stat, order("XO", "R"), stat.replace("120000", "120500"))
    assert site.study(uid).priority == "routine"


def test_updates_and_merges_are_applied_also_to_images_that_come_later(site):
    before = site.add(PatientID="TEMP", AccessionNumber="A1")
    accepted(site, order(priority="S"), message("ADT^A40^ADT_A39", "MRG|TEMP^^^HOSP^MR"))
    accepted(site, message("ADT^A08").replace("Doe^Jan", "Roe^Jan"), message("ADT^A01"))
    study = site.study(before)
    assert study.patient_id == "P1"
    assert study.patient_name == "Roe^Jan"
    assert study.priority == "stat"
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
    ids=count(),  # A message has a random control ID, so it cannot name its test.
)
def test_a_malformed_message_gets_an_error_that_names_the_cause(site, text, code, cause):
    ack = send(site, text)
    assert ack.msa.msa_1.value == code
    assert cause in ack.err.err_8.value


def test_a_refused_message_changes_nothing(site):
    uid = site.add(**STUDY)
    assert send(site, order(priority="S") + "\rORC||X").msa.msa_1.value == "AE"
    assert site.study(uid).priority == "routine"


def test_a_message_past_a_limit_is_refused_under_its_own_control_id(site):
    for text, cause in (
        (order() + "\rORC|NW|P\rOBR|1|P" * 9000, "100 orders"),
        (order() + "\rNTE|1" * 20_000, "20000 segments"),
        (report("word " * 500_000), "2000000 characters"),
        (order() + "\r" + order(), "second MSH"),
    ):
        ack = send(site, text)
        assert ack.msa.msa_1.value == "AE"
        assert ack.msa.msa_2.value == text.split("|")[9]
        assert cause in ack.err.err_8.value
    assert send(site, order() + "\rNTE|" + "^|" * 500_000).msa.msa_1.value == "AA"


def stat(*segments, obr=None, **options):
    return message("ORM^O01", "ORC|NW", request(f5="S", **obr or {}), *segments, **options)


@pytest.mark.parametrize("order_first", [True, False])
def test_real_feeds_match_with_no_set_up(site, order_first):
    feeds = [
        lambda p, a, _: stat(obr={"f18": a}, ids=f"000{p}"),
        lambda p, a, _: stat(obr={"f18": a}, ids=f"555^^^STATE^NI~{p}^^^HOSP"),
        lambda p, a, _: stat(obr={"f18": a}, ids=f"9{p}^^^EMPI^MR~{p}^^^HOSP^MRN"),
        lambda p, a, _: stat(obr={"f18": "", "f20": a, "f3": "F1"}, patient=p),
        lambda p, a, _: stat(obr={"f18": "", "f2": a, "f3": "F1"}, patient=p),
        lambda p, a, _: stat(obr={"f18": "CT ROOM 2", "f3": a}, patient=p),
        lambda p, _, u: stat(f"ZDS|{u}^RIS^Application^DICOM", obr={"f18": ""}, patient=p),
        lambda p, _, u: stat(f"IPC|OTHER||{u}", patient=p),
    ]
    for number, feed in enumerate(feeds, 1001):
        names = str(number), f"A{number}", f"1.2.3.{number}"
        accepted(site, *[feed(*names)] * order_first)
        uid = site.add(PatientID=names[0], AccessionNumber=names[1], StudyInstanceUID=names[2])
        accepted(site, *[feed(*names)] * (not order_first))
        assert site.study(uid).priority == "stat", number


def test_two_orders_in_one_room_stay_two_orders(site):
    accepted(
        site,
        stat(obr={"f18": "CT1", "f3": "A1"}),
        message("ORM^O01", "ORC|NW", request(f5="R", f18="CT1", f3="A2")),
    )
    uids = [site.add(PatientID="P1", AccessionNumber=number) for number in ("A1", "A2")]
    assert [site.study(uid).priority for uid in uids] == ["stat", "routine"]


def test_a_placer_number_is_not_taken_for_an_accession_when_the_order_states_its_own(site):
    uid = site.add("positive", **STUDY)
    accepted(site, report("No haemorrhage.", obr={"f18": "A2", "f2": "A1"}))
    assert site.listed() == [uid]


def test_settings_name_the_fields_and_the_codes(open_site):
    site = open_site(
        hl7_accession_fields="OBR-19",
        hl7_priority_fields="ZPR-1.2",
        hl7_stat_codes="1",
        hl7_patient_id_field="PID-4",
    )
    named, usual = site.add(PatientID="P4", AccessionNumber="A19"), site.add(**STUDY)
    accepted(site, stat("ZPR|x^1", obr={"f19": "A19"}).replace("^MR||", "^MR|P4|"))
    assert [site.study(uid).priority for uid in (named, usual)] == ["stat", "routine"]


@pytest.mark.parametrize(
    "stranger", [{"ids": "1001^^^SOUTH^MR"}, {"ids": "1001", "born": "19990101"}]
)
def test_nothing_about_another_patient_with_the_same_id_touches_a_study(site, stranger):
    tags = {
        "IssuerOfPatientID": "NORTH",
        "PatientBirthDate": "19500101",
        "PatientName": "North^Ann",
    }
    uid = site.add("positive", PatientID="1001", AccessionNumber="A1", **tags)
    before = site.study(uid)
    accepted(
        site,
        message("ADT^A08", **stranger),
        message("ADT^A40", "MRG|1001^^^SOUTH^MR", ids="2002^^^SOUTH^MR"),
        message("ADT^A40", "MRG|1001", ids="2002^^^SOUTH^MR"),
        message("ADT^A47", "MRG|1001^^^NORTH^SS", ids="2002^^^NORTH^MR"),
        order(priority="S", **stranger),
        report("No haemorrhage.", **stranger),
    )
    assert site.study(uid) == before


def test_a_sender_that_names_no_issuer_has_the_one_in_the_settings(open_site):
    site = open_site(default_issuer="NORTH,RIS2=SOUTH")
    uid = site.add("positive", **STUDY)
    accepted(site, report("No haemorrhage.", ids="P1", sender="RIS2"))
    assert site.listed() == [uid]
    accepted(site, report("No haemorrhage.", ids="P1"))
    assert site.listed() == []


def test_an_id_that_fits_two_people_changes_neither(site):
    uids = [site.add("positive", IssuerOfPatientID=name, **STUDY) for name in ("NORTH", "SOUTH")]
    accepted(site, report("No haemorrhage.", ids="P1"), message("ADT^A08", ids="P1"))
    assert site.listed() == uids
    assert "Doe^Jan" not in {site.study(uid).patient_name for uid in uids}


def test_every_kind_of_merge_moves_the_study_and_its_orders(site):
    for event in ("A18", "A34", "A40", "A47"):
        old, new = f"OLD{event}", f"NEW{event}"
        uid = site.add(PatientID=old, AccessionNumber="A1")
        accepted(
            site,
            order(priority="S", patient=old),
            message(f"ADT^{event}", f"MRG|{old}^^^HOSP^MR", patient=new),
        )
        assert site.study(uid).patient_id == new
        assert site.study(uid).priority == "stat"
        accepted(site, order("CA", patient=new))
        assert site.study(uid).priority == "routine"
        accepted(site, report("No haemorrhage.", patient=old))
        assert site.listed() == []


def test_a_name_is_stored_as_it_was_meant_or_not_at_all(open_site):
    site = open_site()
    uid = site.add(PatientName="Old^Name", **STUDY)
    for name, codec, named, stored in (
        ("Müller^Åsa", "latin-1", "", "Old^Name"),
        ("Müller^Åsa", "latin-1", "UNICODE UTF-8", "Old^Name"),
        ("MÃ¼ller^Jan", "utf-8", "", "Old^Name"),
        ("M?ller^Jan", "ascii", "", "Old^Name"),
        ("Müller^Åsa", "latin-1", "8859/1", "Müller^Åsa"),
        ("Šimek^Zoë", "utf-8", "8859/1", "Šimek^Zoë"),
        ("Иванов^Иван", "iso8859-5", "8859/5", "Иванов^Иван"),
        ("許^功", "big5", "BIG-5", "許^功"),
        ("山田^太郎", "iso2022_jp", "~ISO IR87", "山田^太郎"),
    ):
        accepted(site, message("ADT^A08", name=name, character_set=named).encode(codec))
        assert site.study(uid).patient_name == stored
    site = open_site(hl7_character_set="windows-1250")
    accepted(site, message("ADT^A08", name="Dvořák^Jiří").encode("cp1250"))
    assert site.study(uid).patient_name == "Dvořák^Jiří"


def test_the_location_comes_from_the_order_and_follows_a_transfer(site):
    accepted(site, order(patient_class="I|ED^3^B"))
    uid = site.add(**STUDY)
    assert site.study(uid).patient_location == "ED 3 B"
    accepted(site, message("ADT^A02", "PV1|1|I|ICU^12"))
    assert site.study(uid).patient_location == "ICU 12"


def test_a_test_message_changes_nothing_unless_the_site_is_a_test(open_site):
    site = open_site()
    uid = site.add(PatientName="Old^Name", **STUDY)
    tests = order(priority="S", processing="T"), message("ADT^A08", processing="D")
    accepted(site, *tests)
    assert site.study(uid).priority == "routine"
    assert site.study(uid).patient_name == "Old^Name"
    accepted(open_site(hl7_processing_ids="P,T,D"), *tests)
    assert site.study(uid).priority == "stat"
    assert site.study(uid).patient_name == "Doe^Jan"
