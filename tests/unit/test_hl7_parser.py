import tracemalloc
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ichtriage.hl7 import rtf
from ichtriage.hl7.message import MessageError, escape, moment_of, parse
from ichtriage.procedures import Scope, scope_of

VALUES = st.text(
    st.sampled_from("|^~\\&HNXF.br")
    | st.characters(min_codepoint=33, codec="utf-8", exclude_categories=["Z", "C"]),
    max_size=30,
).filter(lambda text: text != '""')


@given(st.lists(st.lists(VALUES, min_size=1, max_size=4), min_size=1, max_size=4))
def test_any_text_survives_escaping(fields):
    line = "|".join("^".join(map(escape, components)) for components in fields)
    (_, note) = parse(f"MSH|^~\\&|\rNTE|{line}".encode())
    for number, components in enumerate(fields, 1):
        assert [note.value(number, n + 1) for n in range(len(components))] == components


@given(st.permutations("|^~\\&#$!"), st.sampled_from(["\r", "\n", "\r\n"]))
def test_any_delimiters_and_line_ends_give_the_same_fields(marks, end):
    usual = "MSH|^~\\&|RIS\rPID|1||7^^^A&1.2~8||Doe\\.br\\Jan\r"
    theirs = usual.translate(str.maketrans("|^~\\&", "".join(marks[:5]))).replace("\r", end)
    header, pid = parse(theirs.encode())
    assert header.value(3) == "RIS"
    assert pid.value(3, 4, 2) == "1.2"
    assert pid.text(5) == "Doe\nJan"
    assert pid.standard() == usual.split("\r")[1]


@given(st.text("MSH|^~\\&\r\nPID.sp9XC\0é", max_size=60).map(str.encode) | st.binary(max_size=60))
def test_the_parser_either_reads_a_message_or_says_why_not(rest):
    try:
        segments = parse(b"MSH|^~\\&|" + rest)
    except MessageError:
        return
    for text in (segment.text(number) for segment in segments for number in range(3, 6)):
        assert len(text) <= len(rest)
        assert b"\0" not in text.encode()


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("\\H\\No bleed.\\N\\", "No bleed."),
        ("a\\.sp 999999999\\b\\.in+4\\c", "a\nb c"),
        ("a\\X0D0A\\b\\XC3A9\\", "a\nbé"),
        ("left\\right No bleed\\.br\\x", "left\\right No bleed\nx"),
    ],
)
def test_escapes_never_swallow_the_words_beside_them(written, meant):
    assert parse(f"MSH|^~\\&|\rNTE|{written}".encode())[1].text(1) == meant


@pytest.mark.parametrize("filler", [b"^|", b"^", b"~", b"&"])
def test_a_megabyte_of_delimiters_takes_a_few_megabytes_to_read(filler):
    raw = b"MSH|^~\\&|\rPID|" + filler * (2**20 // len(filler))
    tracemalloc.start()
    parse(raw)[1].value(1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(raw)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("202701021205", (2, 11, 5)),
        ("20270102120500.25-0500", (2, 17, 5)),
        ("20270102", (2, 23, 0)),
        ("20271302", None),
        ("99991231", None),
        ("", None),
    ],
)
def test_a_time_is_in_its_own_zone_or_else_the_sites(written, meant):
    expected = meant and datetime(2027, 1, *meant, tzinfo=UTC)
    assert moment_of(written, ZoneInfo("Europe/Oslo")) == expected


def test_rtf_gives_only_what_a_reader_would_see():
    document = (
        r"{\rtf1\ansicpg1251{\fonttbl{\f0 Arial;}}{\*\generator X;}{\strike Bleed.}"
        r"No\~bleed\par \'e4\'e6 \u233?t\u233\'e9 \{1\}}"
    )
    assert rtf.text_of(document) == "No bleed\nдж été {1}"


@given(st.lists(st.sampled_from([*"{}\\'a9- ", "\\u", "\\'", "\\ansicpg", "55296"])).map("".join))
def test_any_rtf_gives_text_that_can_be_stored(document):
    assert len(rtf.text_of(document).encode().decode()) <= len(document)


@pytest.mark.parametrize(
    ("scope", "names"),
    [
        (Scope.HEAD, "CTHEADWO;CT HEAD/C-SPINE;CT Schädel nativ;70450;CT head and CTA neck"),
        (Scope.VESSELS, "CTA HEAD AND NECK;CT head angiogram;CT perfusion"),
        (Scope.UNKNOWN, "IMG1234;CT TRAUMA;CT stroke protocol;"),
        (Scope.OTHER, "CTCSPINE;CT C-Spine;CT HWS;MRI BRAIN;CT femoral head;XR skull;CTA neck"),
    ],
)
def test_a_procedures_name_says_whether_it_covers_the_head(scope, names):
    assert {name: scope_of(name) for name in names.split(";")} == dict.fromkeys(
        names.split(";"), scope
    )
