"""Pictures of slabs, for the study page and for over-reads."""

import threading
import time
from typing import TYPE_CHECKING, Any

from fastapi import Request, Response

from ichtriage.api.auth import Access
from ichtriage.errors import NotFoundError
from ichtriage.imaging.windows import Window
from ichtriage.storage.spool import Spool
from ichtriage.worklist.stored_slabs import StoredSlab, stored_slab
from ichtriage.worklist.tables import Study

if TYPE_CHECKING:
    from ichtriage.imaging.decoding import Decoder

PNG: dict[int | str, dict[str, Any]] = {200: {"content": {"image/png": {}}}}
# Scrolling through a study is one view of its images, not thirty.
ONE_VIEW_S = 600


class SliceDrawer:
    """Loads the imaging code at the first picture: an API that only lists never pays for it."""

    def __init__(self, spool: Spool) -> None:
        self._spool, self._lock = spool, threading.Lock()
        self._decoder: Decoder | None = None
        self._viewed_at: dict[tuple[str, int], float] = {}

    def is_new_view(self, name: str, study_id: int) -> bool:
        with self._lock:
            now = time.monotonic()
            self._viewed_at = {k: at for k, at in self._viewed_at.items() if at > now - ONE_VIEW_S}
            return self._viewed_at.setdefault((name, study_id), now) == now

    def png(self, slab: StoredSlab, window: Window, *, overlay: bool) -> bytes:
        from ichtriage.imaging import decoding, pictures

        with self._lock, self._spool.local(slab.spool_keys) as paths:
            self._decoder = self._decoder or decoding.Decoder()
            picture = pictures.draw_stored(
                list(zip(paths, slab.frame_indices, strict=True)),
                centre_mm=slab.centre_mm,
                outlines=slab.outlines if overlay else [],
                window=window,
                decoder=self._decoder,
            )
        return pictures.as_png(picture)

    def close(self) -> None:
        if self._decoder:
            self._decoder.close()


def slice_png(
    request: Request, access: Access, study_id: int, index: int, window: Window, *, overlay: bool
) -> Response:
    drawer: SliceDrawer = request.app.state.drawer
    with access.database.read() as tx:
        slab = stored_slab(tx, study_id, index)
    if drawer.is_new_view(access.caller.name, study_id):
        with access.database.write(access.caller.name) as tx:
            tx.audit(tx.session.get(Study, study_id), "viewed", images=True)
    try:
        return Response(drawer.png(slab, window, overlay=overlay), media_type="image/png")
    except FileNotFoundError:
        raise NotFoundError("an image of this slice is missing from the spool") from None
