"""`send`, against receivers that are not ours."""

import subprocess
from contextlib import contextmanager

import pytest
from pydicom import dcmread, uid
from pynetdicom import AE, evt
from pynetdicom.dsutils import encode

from tests.rig import studies
from tests.rig.programs import dcmtk, free_port, wait_for
from tests.rig.service import run


def test_dcmtk_stores_every_kind_of_file_unchanged(tmp_path):
    images = studies.head(size=128, thickness_mm=40)
    (jpeg,) = studies.compressed(images[:1], uid.JPEGLSLossless)
    sent, stored, port = (
        studies.save([jpeg, images[1]], tmp_path / "a"),
        tmp_path / "b",
        free_port(),
    )
    (sent / "old-implicit").write_bytes(encode(images[2], True, True))
    (sent / "old-explicit").write_bytes(encode(images[3], False, True))
    stored.mkdir()
    receiver = [dcmtk("storescp"), "+xa", "-pdu", "4096", "-od", stored, str(port)]
    with subprocess.Popen(receiver) as storescp:
        try:
            done = wait_for(lambda: run("send", sent, "--port", port, check=False).stdout)
        finally:
            storescp.kill()
    assert "Sent 4 images" in done
    arrived = {image.SOPInstanceUID: image.PixelData for image in map(dcmread, stored.iterdir())}
    assert arrived == {image.SOPInstanceUID: image.PixelData for image in [jpeg, *images[1:]]}


@contextmanager
def receiving(on_store):
    ae = AE()
    ae.add_supported_context(uid.CTImageStorage)
    server = ae.start_server(("127.0.0.1", 0), False, evt_handlers=[(evt.EVT_C_STORE, on_store)])
    try:
        yield server.server_address[1]
    finally:
        server.shutdown()


@pytest.mark.parametrize(
    ("on_store", "tags", "cause"),
    [
        (lambda event: 0xA700, {}, "2 of 4 images were not stored"),
        (lambda event: 0xB000, {"SOPClassUID": uid.MRImageStorage}, "was not accepted"),
        (lambda event: event.assoc.abort(), {}, "the connection was lost"),
        (lambda event: event.assoc.dul.socket.close(), {}, "the connection was lost"),
    ],
)
def test_what_was_not_stored_is_named(tmp_path, on_store, tags, cause):
    images = studies.head(size=32, thickness_mm=40)
    studies.save([*images[:2], *studies.tagged(images[2:], **tags)], tmp_path)
    taken = {image.SOPInstanceUID for image in images[:2]}
    with receiving(
        lambda event: 0 if event.request.AffectedSOPInstanceUID in taken else on_store(event)
    ) as port:
        done = run("send", tmp_path, "--port", port, check=False)
    assert done.returncode == 1, done.stderr
    assert cause in done.stderr, done.stderr
