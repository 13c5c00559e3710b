"""Signed POSTs, by the Standard Webhooks specification."""

import base64
import hmac
import json
import socket
import time
from dataclasses import dataclass

import httpx

from ichtriage import DISCLAIMER
from ichtriage.outbox.notice import TIMEOUT_S, DeliveryError, Notice
from ichtriage.worklist.alerts import Kind

TYPES = {
    Kind.BLEED: "study.bumped",
    Kind.REMINDER: "study.unread",
    Kind.DISMISSAL: "study.dismissed",
}


def body_of(notice: Notice) -> bytes:
    """It names the study, and never the patient."""
    study, triage = notice.study, notice.study.triage
    data = {
        "study_instance_uid": study.study_instance_uid,
        "accession_number": study.accession_number,
        "priority": study.priority,
        "patient_conflict": study.patient_conflict,
        "is_synthetic": study.is_synthetic,
        "triage": triage
        and triage.model_dump(include={"status", "score", "threshold", "model_sha256"}),
        "disclaimer": DISCLAIMER,
    }
    event = {"type": TYPES[notice.kind], "timestamp": notice.created_at.isoformat(), "data": data}
    return json.dumps(event).encode()


@dataclass(frozen=True)
class Webhook:
    url: str
    key: bytes

    def probe(self) -> None:
        url = httpx.URL(self.url)
        port = url.port or (443 if url.scheme == "https" else 80)
        socket.create_connection((url.host, port), TIMEOUT_S).close()

    def deliver(self, notice: Notice) -> None:
        body, message_id, sent_at = body_of(notice), f"msg_{notice.message_id}", int(time.time())
        signature = hmac.digest(self.key, f"{message_id}.{sent_at}.".encode() + body, "sha256")
        headers = {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": str(sent_at),
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        try:
            # Streamed, so that the answer's body is never read.
            with httpx.stream(
                "POST", self.url, content=body, headers=headers, timeout=TIMEOUT_S
            ) as answer:
                if not answer.is_success:
                    raise DeliveryError(f"it answered {answer.status_code}")
        except httpx.HTTPError as error:
            raise DeliveryError(f"no answer: {type(error).__name__}") from None
