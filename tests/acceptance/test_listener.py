"""The DICOM, STOW-RS and HL7 ports of a running service."""

import re
import socket
import ssl
import struct
import subprocess

import pytest
from dicomweb_client import DICOMwebClient
from pydicom import Dataset, uid

from tests.rig import studies
from tests.rig.feed import order
from tests.rig.peers import send_hl7
from tests.rig.programs import dcmtk, free_port, program, wait_for
from tests.rig.servers import Orthanc
from tests.rig.service import Service, bearer, run, storescu
from tests.rig.studies import associate, head, store, uid_of


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    settings = {
        "allowed_ae_titles": "PACS,STORESCU,ECHOSCU,ORTHANC,ICHTRIAGE-SEND",
        "stat_ae_titles": "STAT",
        "hl7_port": free_port(),
        "max_associations": 6,
        "max_images_per_study": 40,
        "quiet_s": 1,
    }
    with Service(tmp_path_factory.mktemp("service"), **settings) as running:
        yield running.start()


@pytest.fixture
def port(service):
    return service.settings.dicom_port


def tiny(**tags):
    return head(size=32, thickness_mm=80, **tags)


def test_echo_works_and_wrong_titles_are_rejected(port):
    subprocess.run([dcmtk("echoscu"), "-aec", "ICHTRIAGE", "127.0.0.1", str(port)], check=True)
    assert associate(port, tiny(), called="OTHER").is_rejected
    assert associate(port, tiny(), calling="STRANGER").is_rejected


def test_the_called_title_and_an_hl7_order_can_each_make_a_study_stat(service, port):
    by_title, by_order = tiny(), tiny(PatientID="P1", AccessionNumber="A1")
    store(port, by_title, called="STAT")
    store(port, by_order)
    assert "MSA|AA" in send_hl7(service.settings.hl7_port, order(priority="S"))
    assert [service.study(uid_of(s))["ordered_priority"] for s in (by_title, by_order)] == [
        "stat"
    ] * 2


def test_studies_interleaved_in_one_open_association_get_one_row_each(service, port):
    bleed, normal = head(True, thickness_mm=10), head(thickness_mm=10)
    association = associate(port, bleed)
    for pair in zip(bleed, normal, strict=True):
        assert [association.send_c_store(image).Status for image in pair] == [0, 0]
    found = [service.verdict(uid_of(images)) for images in (bleed, normal)]
    association.release()
    assert [(study["triage"]["status"], study["image_count"]) for study in found] == [
        ("positive", 15),
        ("negative", 15),
    ]


def test_one_association_an_image_gives_one_study(service, port):
    images = head(thickness_mm=10)
    for image in images:
        store(port, [image])
    study = service.verdict(uid_of(images))
    assert study["triage"]["status"] == "negative"
    assert study["image_count"] == 15


def test_a_folder_with_its_dicomdir_is_sent_whole(service, port, tmp_path):
    images = head(thickness_mm=10, StudyID="1", StudyDescription="x")
    for number, image in enumerate(images):
        (tmp_path / f"IM{number}").write_bytes(studies.encoded(image))
    subprocess.run(
        [dcmtk("dcmmkdir"), "+I", *sorted(path.name for path in tmp_path.iterdir())],
        cwd=tmp_path,
        check=True,
    )
    assert "Sent 15 images" in run("send", tmp_path, "--port", port).stdout
    storescu(port, tmp_path, options=["-nh"])
    assert service.verdict(uid_of(images))["triage"]["status"] == "negative"


def test_a_private_class_is_accepted_so_that_the_pacs_stops_retrying(service, port):
    images = tiny(SOPClassUID="1.3.12.2.1107.5.9.1")
    assert store(port, images) == [0, 0]
    assert service.verdict(uid_of(images))["triage"]["reason"] == "not_an_image"


def nested(depth):
    item = Dataset()
    for _ in range(depth - 1):
        outer = Dataset()
        outer.ContentSequence = [item]
        item = outer
    return [item]


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"Rows": 60_000}, "4096 pixels across"),
        ({"NumberOfFrames": 20_000}, "10000 frames"),
        ({"Rows": 4000, "Columns": 4000, "NumberOfFrames": 99}, "over 1024 MiB"),
        ({"ContentSequence": nested(40)}, "nest deeper than 32"),
        ({"StudyInstanceUID": ""}, "StudyInstanceUID is missing"),
    ],
)
def test_an_object_past_a_limit_is_refused_with_its_cause(port, tags, cause):
    association = associate(port, tiny())
    answer = association.send_c_store(tiny(**tags)[0])
    assert association.send_c_store(tiny(ContentSequence=nested(20))[0]).Status == 0
    association.release()
    assert answer.Status != 0
    assert cause in answer.ErrorComment


def test_images_past_a_studys_limit_are_refused(port):
    assert store(port, studies.as_new_series(tiny() * 21)) == [0] * 40 + [0xC000] * 2


def association_request(called=b"ICHTRIAGE", calling=b"PACS", version=b"V1", pad=b" "):
    def item(kind, value):
        return struct.pack(">BxH", kind, len(value)) + value

    syntaxes = item(0x30, b"1.2.840.10008.1.1") + item(0x40, uid.ImplicitVRLittleEndian.encode())
    user = item(0x51, struct.pack(">I", 16384)) + item(0x52, b"1.2.3") + item(0x55, version)
    body = b"\0\1\0\0" + called.ljust(16, pad) + calling.ljust(16, pad) + bytes(32)
    body += item(0x10, b"1.2.840.10008.3.1.1.1") + item(0x20, b"\1\0\0\0" + syntaxes)
    body += item(0x50, user)
    return struct.pack(">BxI", 1, len(body)) + body


def answer_to(port, pdu):
    with socket.create_connection(("127.0.0.1", port), timeout=20) as peer:
        peer.sendall(pdu)
        return {2: "accepted", 3: "rejected", 7: "aborted"}[peer.recv(1)[0]]


@pytest.mark.parametrize(
    "quirk",
    [
        {"pad": b"\0"},
        {"calling": b"PACS\0left over"},
        {"version": b"A VERSION NAME OF OVER 16 CHARACTERS"},
        {"version": "Röntgen\\1".encode("latin-1")},
    ],
)
def test_a_harmless_fault_in_an_association_request_is_forgiven(port, quirk):
    assert answer_to(port, association_request(**quirk)) == "accepted"


def test_a_blank_calling_title_is_refused_only_by_an_allow_list(service, port, make_service):
    assert answer_to(port, association_request(calling=b"")) == "rejected"
    assert '"calling": "(blank)"' in service.log
    open_to_all = make_service()
    open_to_all.launch("listener")
    wait_for(lambda: "listening" in open_to_all.log)
    answer = answer_to(open_to_all.settings.dicom_port, association_request(calling=b""))
    assert answer == "accepted"


def test_a_malformed_request_and_a_refused_syntax_are_logged(service, port):
    unknown_item = association_request().replace(b"\x10\0\0\x15", b"\x99\0\0\x15")
    assert answer_to(port, unknown_item) == "aborted"
    assert "a PDU of type 1 is malformed" in service.log
    video = tiny()
    video[0].file_meta.TransferSyntaxUID = uid.MPEG2MPML
    associate(port, video).release()
    wait_for(lambda: re.search(rf"{uid.MPEG2MPML}.*contexts_rejected", service.log))


def test_a_pdu_past_the_limit_ends_the_connection_at_once(service, port):
    with (
        socket.create_connection(("127.0.0.1", port), timeout=5) as peer,
        pytest.raises(ConnectionResetError),
    ):
        peer.sendall(struct.pack(">BBI", 1, 0, 2**31))
        peer.recv(1)
    assert "too_large" in service.log


def test_probes_idle_associations_and_stalled_senders_lock_nobody_out(service, port):
    listener = service.child("listener")
    threads, files = listener.num_threads(), listener.num_fds()
    for _ in range(30):
        socket.create_connection(("127.0.0.1", port)).close()
    wait_for(lambda: listener.num_threads() <= threads, timeout_s=5)
    idle = [associate(port, tiny()) for _ in range(3)]
    stalled = [socket.create_connection(("127.0.0.1", port)) for _ in range(3)]
    for peer in stalled:
        peer.sendall(struct.pack(">BBI", 1, 0, 500) + b"part of a request")
    association = wait_for(
        lambda: (tried := associate(port, tiny())).is_established and tried, timeout_s=5
    )
    assert association.send_c_store(tiny()[0]).Status == 0
    for other in (association, *idle):
        other.release()
    for peer in stalled:
        peer.close()
    wait_for(
        lambda: listener.num_threads() <= threads and listener.num_fds() <= files + 4, timeout_s=10
    )


def test_stow_rs_goes_through_the_same_intake(service):
    client = DICOMwebClient(
        f"{service.url}/dicomweb",
        headers=bearer(service.token("gateway", "sender")),
        chunk_size=100_000,
    )
    images = head(True, thickness_mm=10)
    assert len(client.store_instances(images).ReferencedSOPSequence) == 15
    assert service.verdict(uid_of(images))["priority"] == "stat"
    mixed = client.store_instances([images[0], tiny()[0]], study_instance_uid=uid_of(images))
    assert [item.FailureReason for item in mixed.FailedSOPSequence] == [0xA900]


@pytest.mark.parametrize(
    ("kind", "body", "status"),
    [
        ("application/json", b"{}", 415),
        ("multipart/related; boundary=b", b"--b\r\n\r\nnot DICOM\r\n--b--", 409),
        ("multipart/related; boundary=b", b"--b\r\n\r\ncut sho", 400),
    ],
)
def test_a_bad_stow_request_is_refused(service, kind, body, status):
    assert (
        service.http.post(
            "/dicomweb/studies", content=body, headers={"Content-Type": kind}
        ).status_code
        == status
    )


def test_orthanc_forwards_a_study(service, port):
    images = studies.compressed(head(True, thickness_mm=10), uid.JPEGLSLossless)
    with Orthanc(port) as pacs:
        for image in images:
            stored = pacs.http.post("/instances", content=studies.encoded(image)).json()
        pacs.http.post(
            "/modalities/ichtriage/store", json=[stored["ParentStudy"]]
        ).raise_for_status()
    assert service.verdict(uid_of(images))["priority"] == "stat"


def certificate(folder, name):
    paths = folder / f"{name}.pem", folder / f"{name}.key"
    request = (
        f"req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(
        [program("openssl"), *request.split(), "-out", paths[0], "-keyout", paths[1]],
        check=True,
        capture_output=True,
    )
    return paths


def test_tls_on_both_ports_with_client_certificates(make_service, tmp_path):
    (cert, key), theirs = certificate(tmp_path, "server"), certificate(tmp_path, "pacs")
    trusting, identified = (ssl.create_default_context(cafile=cert) for _ in range(2))
    identified.load_cert_chain(*theirs)
    service = make_service(
        verify=trusting,
        https_cert=cert,
        https_key=key,
        dicom_tls_cert=cert,
        dicom_tls_key=key,
        dicom_tls_client_ca=theirs[0],
    ).start()
    port, images = service.settings.dicom_port, head(thickness_mm=40)
    with socket.create_connection(
        ("127.0.0.1", port)
    ):  # A handshake that never comes holds up no other.
        assert set(store(port, images, tls_args=(identified, "127.0.0.1"))) == {0}
    assert not associate(port, images, tls_args=(trusting, "127.0.0.1")).is_established
    assert not associate(port, images).is_established
    assert service.study(uid_of(images))["image_count"] == 4


def test_a_peer_outside_the_allowed_networks_is_turned_away(make_service):
    service = make_service(allowed_networks="127.0.0.2/32", hl7_port=free_port())
    service.launch("listener")
    wait_for(lambda: "listening" in service.log)
    assert not associate(service.settings.dicom_port, tiny()).is_established
    with pytest.raises(ConnectionError):
        send_hl7(service.settings.hl7_port, order())
    assert store(service.settings.dicom_port, tiny(), bind_address=("127.0.0.2", 0)) == [0, 0]


def test_the_bytes_are_synced_then_the_index_is_committed_and_only_then_is_success_sent(
    make_service, deployment, tmp_path
):
    service, trace = make_service(**deployment), tmp_path / "trace"
    calls = "trace=fsync,fdatasync,sendto"
    service.launch(
        "listener", prefix=[program("strace"), "-f", "-yy", "-s", "4000", "-e", calls, "-o", trace]
    )
    wait_for(lambda: "listening" in service.log)
    assert store(service.settings.dicom_port, head(size=32)) == [0] * 29
    steps = {
        "f": r"fsync\(\d+<.*\.dcm>",
        "d": r"fsync\(\d+<.*/\d{10}>",
        # Postgres commits the statement that names the file as it runs, but for a first image.
        "c": r"f(data)?sync\(\d+<.*-wal>|sendto.*(COMMIT|\.dcm)",
        "a": rf'sendto\(\d+<TCP:\[127.0.0.1:{service.settings.dicom_port}->.*"\\4',
    }

    def order_of_calls():
        lines = trace.read_text().splitlines()
        return "".join(
            step for line in lines for step, call in steps.items() if re.search(call, line)
        )

    wait_for(lambda: order_of_calls().count("a") == 29)
    assert all(re.search("f.*d.*c", before) for before in order_of_calls().split("a")[:-1])
