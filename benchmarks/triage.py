"""From images to a verdict."""

import os
import time
from functools import partial
from statistics import median

import numpy as np
from dicomweb_client import DICOMwebClient
from pydicom import dcmread, uid
from tests.rig import studies
from tests.rig.servers import descendants
from tests.rig.service import bearer

from benchmarks.baselines import PlainPipeline
from benchmarks.timing import ROLES, by_storescu, peak_mb, row, timed, to_verdict, triage_of

PACED_IMAGES_A_SECOND = 25


def latency(service, material):
    with PlainPipeline() as plain:
        for name, images, runs in (
            ("32 slices", material.thick, 20),
            ("300 slices", material.thin, 6),
        ):
            ours = by_storescu(service, material, images, runs)
            theirs = median(plain.seconds(material.fresh(images)[1]) for _ in range(3))
            whole = median(ours[:, 0])
            row(
                f"First byte to stat, {name}",
                f"{whole:.2f} s",
                f"plain: {theirs:.2f} s, {theirs / whole:.1f}x",
            )
            row(
                f"Last image to stat, and to the whole verdict, 95th percentile of {runs}",
                "{:.2f} s, {:.2f} s".format(*np.percentile(ours[:, 1:], 95, axis=0)),
            )
    negative = by_storescu(service, material, material.normal, 2, ["negative"])
    row("Last image to negative", f"{median(negative[:, 1]):.2f} s")
    memory = [f"{role} {peak_mb(service.child(role))} MB" for role in ROLES]
    decoders = sum(map(peak_mb, descendants(service.child("worker"))))
    row("Peak memory", f"{', '.join(memory)}; the worker's decoders {decoders} MB")


def bleeds(service, material):
    times = []
    for images in material.bleeds():
        accession, files = material.fresh(images)
        send, either = partial(service.send, *files), ("positive", "negative", "not_assessed")
        _, to_stat, _ = to_verdict(service, accession, send, either)
        times += [to_stat] if triage_of(service, accession)["status"] == "positive" else []
    row(
        f"Last image to stat, median and 95th percentile of {len(times)} different bleeds",
        "{:.2f} s, {:.2f} s".format(*np.percentile(times, [50, 95])),
    )


def cpu_seconds(service):
    return {role: sum(service.child(role).cpu_times()[:2]) for role in ROLES}


def sustained(service, material):
    batch = [
        material.fresh(material.thick if number % 4 else material.normal)[1] for number in range(40)
    ]
    batch.append(material.fresh(material.thick)[1])  # The last verdict then waits for no timer.
    os.sync()
    before, started = cpu_seconds(service), time.perf_counter()
    for files in batch:
        service.send(*files)
    service.settled()
    row("Studies an hour, 32 slices", f"{len(batch) / (time.perf_counter() - started) * 3600:,.0f}")
    spent = {
        role: (seconds - before[role]) / len(batch)
        for role, seconds in cpu_seconds(service).items()
    }
    row("CPU seconds a study", f"listener {spent['listener']:.2f}, worker {spent['worker']:.2f}")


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
            f"First byte to stat, last image to stat, and to the whole verdict: {name}",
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
