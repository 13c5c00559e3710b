"""What every part measures with."""

import os
import re
import time
from pathlib import Path

import numpy as np
from tests.rig.programs import wait_for

ROLES = ("listener", "worker", "api")


def row(measure, ours, baseline=""):
    print(f"| {measure} | {ours} | {baseline} |", flush=True)


def processor():
    described = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", described)[1]
    has = "with" if "avx512f" in described else "without"
    return f"{os.cpu_count()} cores of {name}, {has} AVX-512"


def timed(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def triage_of(service, accession):
    found = service.http.get("/api/v1/studies", params={"accession_number": accession}).json()
    return found["items"][0]["triage"]


def to_verdict(service, accession, send, wanted=("positive",)):
    """Seconds from the first byte to stat on the API, and from the last image to the whole verdict.

    The third figure, for a positive, runs from the last image until the webhook has come too.
    """

    def is_there(*, whole):
        triage = triage_of(service, accession)
        # The last release could show a preliminary verdict first.
        return triage["status"] in wanted and not (whole and triage.get("is_preliminary"))

    def is_alerted():
        return any(accession.encode() in body for _, body in service.hook.received)

    os.sync()
    sending = timed(send)
    to_stat = timed(lambda: wait_for(lambda: is_there(whole=False), every_s=0.015))
    to_whole = to_alert = to_stat
    if triage_of(service, accession).get("is_preliminary"):
        to_whole = to_alert = to_stat + timed(lambda: wait_for(lambda: is_there(whole=True)))
    if wanted == ("positive",):
        to_alert += timed(lambda: wait_for(is_alerted, every_s=0.002))
    service.settled()
    return sending + to_stat, to_whole, to_alert


def to_alert(service, files):
    """Seconds from the last image to the webhook, which follows the verdict. No client polls."""
    before = len(service.hook.received)
    os.sync()
    service.send(*files)
    seconds = timed(lambda: wait_for(lambda: len(service.hook.received) > before, every_s=0.004))
    service.settled()
    return seconds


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
