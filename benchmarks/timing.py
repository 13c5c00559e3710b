"""What every part measures with."""

import os
import time
from pathlib import Path

import numpy as np
from tests.rig.programs import wait_for

ROLES = ("listener", "worker", "api")


def row(measure, ours, baseline=""):
    print(f"| {measure} | {ours} | {baseline} |", flush=True)


def timed(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def triage_of(service, accession):
    found = service.http.get("/api/v1/studies", params={"accession_number": accession}).json()
    return found["items"][0]["triage"]


def to_verdict(service, accession, send, wanted=("positive",)):
    """Seconds on the API, from the first byte and from the last image, to the first verdict.

    Then from the last image to the whole verdict, which follows a preliminary one.
    """

    def is_there(*, whole):
        triage = triage_of(service, accession)
        return triage["status"] in wanted and not (whole and triage["is_preliminary"])

    os.sync()
    sending = timed(send)
    waiting = timed(lambda: wait_for(lambda: is_there(whole=False), every_s=0.015))
    finishing = timed(lambda: wait_for(lambda: is_there(whole=True), every_s=0.03))
    service.settled()
    return sending + waiting, waiting, waiting + finishing


def by_storescu(service, material, images, runs, wanted=("positive",), options=()):
    times = []
    for _ in range(runs):
        accession, files = material.fresh(images)
        times.append(
            to_verdict(
                service, accession, lambda f=files: service.send(*f, options=options), wanted
            )
        )
    return np.array(times)


def peak_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) // 1024
