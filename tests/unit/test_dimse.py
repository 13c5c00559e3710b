"""Our C-STORE and C-ECHO messages, against pynetdicom's."""

from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from pynetdicom import dimse_messages as theirs
from pynetdicom.dimse_primitives import C_ECHO, C_FIND, C_STORE
from pynetdicom.pdu import P_DATA_TF

from ichtriage.dicom import dimse

uids = st.from_regex(r"1(\.[1-9][0-9]{0,6}){1,7}", fullmatch=True)
pdu_limits = st.just(0) | st.integers(8, 300)
message_ids = st.integers(0, 65535)


def fragments(message, primitive, max_pdu_bytes=0, **fields):
    for name, value in fields.items():
        setattr(primitive, name, value)
    message.primitive_to_message(primitive)
    return [P_DATA_TF(values).encode() for values in message.encode_msg(3, max_pdu_bytes)]


def store_fragments(data=b"data", max_pdu_bytes=0, message_id=1, instance="1.2"):
    return fragments(
        theirs.C_STORE_RQ(),
        C_STORE(),
        max_pdu_bytes,
        MessageID=message_id,
        AffectedSOPClassUID=uid.CTImageStorage,
        AffectedSOPInstanceUID=instance,
        DataSet=BytesIO(data),
    )


def assembled(pieces):
    assembler = dimse.Assembler()
    found = (f for pdu in pieces for f in dimse.fragments_of(memoryview(pdu)[6:]))
    return [request for fragment in found if (request := assembler.add(*fragment))]


def as_they_read(stream, max_pdu_bytes):
    message, finished = theirs.DIMSEMessage(), []
    while stream:
        end, pdu = 6 + int.from_bytes(stream[2:6]), P_DATA_TF()
        assert not max_pdu_bytes or end - 6 <= max_pdu_bytes
        pdu.decode(stream[:end])
        finished.append(message.decode_msg(pdu.to_primitive()))
        stream = stream[end:]
    assert finished.index(True) == len(finished) - 1
    assert (
        message.command_set.CommandGroupLength == len(message.encoded_command_set.getvalue()) - 12
    )
    return message.message_to_primitive()


@given(st.lists(st.tuples(st.binary(min_size=1), pdu_limits, message_ids, uids), max_size=3))
def test_requests_arrive_whole_however_they_are_cut(sent):
    requests = assembled([piece for one in sent for piece in store_fragments(*one)])
    assert [(r.data_set.read(), r.message_id, r.sop_instance_uid) for r in requests] == [
        (data, message_id, instance) for data, _, message_id, instance in sent
    ]


@given(pdu_limits, message_ids, uids, st.sampled_from([0, 0xA700]), st.text("ab", max_size=80))
def test_pynetdicom_reads_our_response(max_pdu_bytes, message_id, instance, status, comment):
    (request,) = assembled(store_fragments(message_id=message_id, instance=instance))
    answer = as_they_read(dimse.response(request, status, comment, max_pdu_bytes), max_pdu_bytes)
    assert isinstance(answer, C_STORE)
    assert answer.MessageIDBeingRespondedTo == message_id
    assert answer.Status == status
    assert answer.AffectedSOPInstanceUID == instance
    assert (answer.ErrorComment or "") == comment[:64]


@given(pdu_limits, uids, st.binary(min_size=1))
def test_pynetdicom_reads_our_request(max_pdu_bytes, instance, data):
    pdus = dimse.store_request(3, uid.CTImageStorage, instance, BytesIO(data), max_pdu_bytes)
    request = as_they_read(b"".join(pdus), max_pdu_bytes)
    assert request.is_valid_request
    assert request.AffectedSOPInstanceUID == instance
    assert request.DataSet.getvalue() == data


@given(pdu_limits, st.sampled_from([0, 0xA700]), st.text("ab", min_size=1, max_size=64))
def test_we_read_a_whole_response_and_no_part_of_one(max_pdu_bytes, status, comment):
    fields = {"MessageIDBeingRespondedTo": 1, "Status": status, "ErrorComment": comment}
    pdus = fragments(theirs.C_STORE_RSP(), C_STORE(), max_pdu_bytes, **fields)
    assert dimse.read_response(BytesIO(b"".join(pdus))) == (status, comment)
    with pytest.raises(dimse.UnservedMessageError):
        dimse.read_response(BytesIO(b"".join(pdus)[:-1]))


def test_several_fragments_may_share_a_pdu():
    (request,) = assembled([bytes(6) + b"".join(pdu[6:] for pdu in store_fragments(b"ab", 20))])
    assert request.data_set.read() == b"ab"


def test_an_echo_needs_no_data_set():
    echo = fragments(theirs.C_ECHO_RQ(), C_ECHO(), MessageID=7, AffectedSOPClassUID="1.2")
    assert [(r.kind, r.data_set) for r in assembled(echo * 2)] == [(dimse.ECHO, None)] * 2


@pytest.mark.parametrize(
    "pieces",
    [
        pytest.param([bytes(6) + b"\0\0\0\1\3"], id="empty"),
        pytest.param([bytes(6) + b"\0\0\0\x09\3\3corrupt"], id="corrupt"),
        pytest.param([store_fragments()[0][:-1]], id="an item longer than its PDU"),
        pytest.param(store_fragments()[1:], id="data with no command"),
        pytest.param(store_fragments()[:1] * 2, id="a command in place of data"),
        pytest.param(
            fragments(theirs.C_FIND_RQ(), C_FIND(), MessageID=1, Identifier=BytesIO(b"ab")),
            id="a query",
        ),
    ],
)
def test_anything_else_is_not_served(pieces):
    with pytest.raises(dimse.UnservedMessageError):
        assembled(pieces)
