"""From images to a verdict."""

import os
import time
from itertools import islice
from statistics import median

import numpy as np
from dicomweb_client import DICOMwebClient
from pydicom import dcmread, uid
from tests.rig import studies
from tests.rig.programs import wait_for
from tests.rig.servers import descendants
from tests.rig.service import bearer

from benchmarks.baselines import PlainPipeline
from benchmarks.timing import (
    ROLES,
    by_storescu,
    peak_mb,
    row,
    timed,
    to_alert,
    to_verdict,
    triage_of,
)

PACED_IMAGES_A_SECOND = 25


def by_turns(services, material, images, runs):
    """For each service, a row of `to_verdict`'s figures for each run."""
    turns = [[by_storescu(s, material, images, 1)[0] for s in services] for _ in range(runs)]
    return np.swapaxes(turns, 0, 1)


def latency(service, material):
    with PlainPipeline() as plain:
        for name, images, runs in (
            ("32 slices", material.thick, 20),
            ("300 slices", material.thin, 6),
        ):
            both = by_turns([service, service.released], material, images, runs)
            ours, released = np.median(both, axis=1)
            theirs = median(plain.seconds(material.fresh(images)[1]) for _ in range(3))
            row(
                f"First byte to stat, {name}",
                f"{ours[0]:.2f} s",
                f"plain: {theirs:.2f} s, {theirs / ours[0]:.1f}x; released: {released[0]:.2f} s",
            )
            each = service, service.released
            unpolled = [[to_alert(s, material.fresh(images)[1]) for s in each] for _ in range(runs)]
            for kind, seconds in (("", np.transpose(unpolled)), (", polled", both[..., 2])):
                ours, released = np.median(seconds, axis=1)
                row(
                    f"Last image to the whole verdict and its alert{kind}, median and slowest",
                    f"{ours:.2f} s, {seconds[0].max():.2f} s",
                    f"released: {released:.2f} s, {released / ours:.2f}x",
                )
    negative = by_storescu(service, material, material.normal, 2, ("negative",))
    row("Last image to negative", f"{median(negative[:, 1]):.2f} s")
    memory = [f"{role} {peak_mb(service.child(role))} MB" for role in ROLES]
    decoders = sum(map(peak_mb, descendants(service.child("worker"))))
    row("Peak memory", f"{', '.join(memory)}; the worker's decoders {decoders} MB")


def heads(service, material):
    """Every head of CT-ICH. Those near the threshold get the longest look."""
    seconds = {"positive": [], "other": []}
    for images in material.heads():
        accession, files = material.fresh(images)
        before = service.log.count('"scored"')
        os.sync()
        service.send(*files)
        # The log says so at once, whereas a negative is published only after the quiet time.
        taken = timed(
            lambda n=before: wait_for(lambda: service.log.count('"scored"') > n, 60, 0.01)
        )
        is_positive = triage_of(service, accession)["status"] == "positive"
        seconds["positive" if is_positive else "other"].append(taken)
    service.settled()
    for kind, times in seconds.items():
        row(
            f"Last image to scored, {len(times)} {kind} heads: median, 95th percentile, slowest",
            "{:.2f} s, {:.2f} s, {:.2f} s".format(*np.percentile(times, [50, 95, 100])),
        )


def candidate(service, material):
    with service.another(candidate_model="open") as trying:
        trying.start()
        seconds = [
            [to_stat_in_a_rush(each, material) for each in (trying, service)] for _ in range(8)
        ]
    row(
        "Last image to the verdict, with a candidate at work",
        *map("{:.2f} s".format, np.median(seconds, 0)),
    )


def to_stat_in_a_rush(service, material):
    """The second of two studies, which comes while a candidate would be scoring the first."""
    (first, files), (second, others) = (
        material.fresh(material.thick),
        material.fresh(material.thick),
    )
    to_verdict(service, first, lambda: service.send(*files))
    seconds = to_verdict(service, second, lambda: service.send(*others))[1]
    time.sleep(2)
    return seconds


def cpu_seconds(service):
    return {role: sum(service.child(role).cpu_times()[:2]) for role in ROLES}


def sustained(service, material):
    normals = [material.normal, *islice(material.heads(ich="0"), 19)]

    def studies_an_hour(each, batch):
        os.sync()
        before, started = cpu_seconds(each), time.perf_counter()
        for files in batch:
            each.send(*files)
        each.settled()
        rate = len(batch) / (time.perf_counter() - started) * 3600
        spent = {role: (s - before[role]) / len(batch) for role, s in cpu_seconds(each).items()}
        return rate, spent["listener"], spent["worker"]

    turns = []
    for _ in range(2):
        # The last is a bleed, whose verdict waits for no timer.
        batch = [material.fresh(images)[1] for images in (*normals, material.thick)]
        turns.append([studies_an_hour(each, batch) for each in (service, service.released)])
    ours, released = np.mean(turns, axis=0)
    row(
        f"Studies an hour, {len(normals)} normal heads",
        f"{ours[0]:,.0f}",
        f"released: {released[0]:,.0f}",
    )
    row("CPU seconds a study", f"listener {ours[1]:.2f}, worker {ours[2]:.2f}")


def send_paced(service, files):
    """At the pace of a PACS on a hospital's network."""
    images = list(map(dcmread, files))
    association = studies.associate(service.settings.dicom_port, images)
    started = time.perf_counter()
    for number, image in enumerate(images):
        time.sleep(max(started + number / PACED_IMAGES_A_SECOND - time.perf_counter(), 0))
        assert association.send_c_store(image).Status == 0
    association.release()


def variety(service, material):
    def report(name, times):
        row(
            f"First byte to stat; last image to the verdict, and to its alert: {name}",
            "{:.2f} s, {:.2f} s, {:.2f} s".format(*np.median(times, axis=0)),
        )

    for name, syntax, option in (
        ("JPEG-LS", uid.JPEGLSLossless, "-xt"),
        ("JPEG 2000", uid.JPEG2000Lossless, "-xv"),
    ):
        images = studies.compressed(material.thick, syntax)
        report(name, by_storescu(service, material, images, 3, options=[option]))
    accession, files = material.fresh(images)
    paced = to_verdict(service, accession, lambda: send_paced(service, files))
    report(f"{name}, at {PACED_IMAGES_A_SECOND} images a second", [paced])
    for name, images in (("32", material.thick), ("300", material.thin)):
        instance = studies.enhanced(images)
        report(
            f"one instance of {name} frames",
            by_storescu(service, material, instance, 2, options=["-R"]),
        )
    accession, files = material.fresh(material.thick)
    report(
        "one association an image",
        [to_verdict(service, accession, lambda: [service.send(f) for f in files])],
    )
    client = DICOMwebClient(f"{service.url}/dicomweb", headers=bearer(service.admin_token))
    study = studies.as_new_study(material.thick)
    report(
        "STOW-RS",
        [to_verdict(service, study[0].AccessionNumber, lambda: client.store_instances(study))],
    )
    pictures = [f"{service.path(studies.uid_of(study))}/slices/{index}.png" for index in range(20)]
    each = median(timed(lambda p=p: service.http.get(p).raise_for_status()) for p in pictures)
    row("A slice picture", f"{1000 * each:.0f} ms")
    row("The API's peak memory after STOW-RS and pictures", f"{peak_mb(service.child('api'))} MB")


def recovery(service, material):
    accession, files = material.fresh(material.thin)

    def send_and_kill():
        worker = service.child("worker")
        service.send(*files)
        time.sleep(0.15)
        worker.kill()

    row(
        "Worker killed while scoring, to stat",
        f"{to_verdict(service, accession, send_and_kill)[1]:.1f} s",
    )


def large(service, material):
    images = studies.head(True, size=512, thickness_mm=145 / 300)
    study = studies.as_new_study(images[:1] * 3000)
    for number, image in enumerate(study):
        # The head, on top of a column of air as long as a body.
        image.PixelData = images[max(number - 2700, 0)].PixelData
        image.ImagePositionPatient[2] = round(number * 145 / 300, 3)
    _, waiting, _ = by_storescu(service, material, study, 1)[0]
    row(
        "3,000 images: last image to stat",
        f"{waiting:.1f} s; worker {peak_mb(service.child('worker'))} MB",
    )
