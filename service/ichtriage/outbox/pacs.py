"""Stores the result objects in a PACS."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import pydicom
from pydicom import Dataset, uid
from pynetdicom import AE
from pynetdicom.association import Association

from ichtriage import DISCLAIMER, network
from ichtriage.imaging import pictures
from ichtriage.imaging.decoding import Decoder
from ichtriage.imaging.windows import Window
from ichtriage.outbox import result_objects
from ichtriage.outbox.notice import TIMEOUT_S, DeliveryError, Notice
from ichtriage.settings import Settings
from ichtriage.storage.spool import Spool
from ichtriage.worklist.alerts import Kind

# PS3.7 C.3: 0xBxxx are warnings, under which the object is stored.
STORED = (0x0000, 0xB000, 0xB006, 0xB007)


class Pacs:
    def __init__(self, address: str, settings: Settings, spool: Spool) -> None:
        self._called, _, where = address.partition("@")
        self._address, self._settings, self._spool = network.host_and_port(where), settings, spool

    def objects(self, notice: Notice) -> list[Dataset]:
        if (slab := notice.key_slab) is None:
            raise DeliveryError("the study's images have been purged")
        made_at = notice.created_at.astimezone(self._settings.timezone)
        with self._spool.local(slab.spool_keys) as paths, closing(Decoder()) as decoder:
            header = pydicom.dcmread(paths[len(paths) // 2], stop_before_pixels=True)
            report = result_objects.structured_report(notice, header, made_at)
            if notice.kind is Kind.DISMISSAL:
                return [report]
            picture = pictures.draw_stored(
                list(zip(paths, slab.frame_indices, strict=True)),
                centre_mm=slab.centre_mm,
                outlines=slab.outlines,
                window=Window.BRAIN,
                decoder=decoder,
            )
        captioned = pictures.captioned(picture, DISCLAIMER)
        return [report, result_objects.key_image(notice, header, captioned, made_at)]

    @contextmanager
    def _association(self) -> Iterator[Association]:
        sender = AE(self._settings.ae_title)
        sender.connection_timeout = sender.acse_timeout = sender.dimse_timeout = TIMEOUT_S
        for sop_class in (uid.ComprehensiveSRStorage, uid.SecondaryCaptureImageStorage):
            sender.add_requested_context(sop_class)
        association = sender.associate(*self._address, ae_title=self._called)
        try:
            if association.rejected_contexts:
                raise DeliveryError("it does not take Comprehensive SR and Secondary Capture")
            if not association.is_established:
                raise DeliveryError(
                    "it rejected the association" if association.is_rejected else "no answer"
                )
            yield association
        finally:
            association.release()

    def probe(self) -> None:
        with self._association():
            pass

    def deliver(self, notice: Notice) -> None:
        objects = self.objects(notice)
        with self._association() as association:
            for result in objects:
                status = association.send_c_store(result).get("Status")
                if status not in STORED:
                    raise DeliveryError(
                        "no answer" if status is None else f"it answered 0x{status:04X}"
                    )
