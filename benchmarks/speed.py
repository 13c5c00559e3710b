"""Times each interface, beside its baseline: python -m benchmarks.speed [--postgres] [PART...]."""

import http.client
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

import numpy as np
import psutil
from dicomweb_client import DICOMwebClient
from pydicom import dcmread, uid
from tests.rig import studies
from tests.rig.programs import dcmtk, wait_for
from tests.rig.servers import Orthanc, Postgres, Redis, descendants
from tests.rig.service import Service, bearer, run, storescu

from benchmarks.baselines import PlainPipeline
from benchmarks.material import Material
from benchmarks.population import populate
from ichtriage import logs

ROLES = ("listener", "worker", "api")
PACED_IMAGES_A_SECOND = 25


def row(measure, ours, baseline=""):
    print(f"| {measure} | {ours} | {baseline} |", flush=True)


def timed(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def to_verdict(service, accession, send, wanted="positive"):
    """Seconds to the verdict on the API: from the first byte, and from the last image."""

    def is_there():
        found = service.http.get("/api/v1/studies", params={"accession_number": accession}).json()
        return [study["triage"]["status"] for study in found["items"]] == [wanted]

    os.sync()
    sending = timed(send)
    waiting = timed(lambda: wait_for(is_there, every_s=0.015))
    service.settled()
    return sending + waiting, waiting


def by_storescu(service, material, images, runs, wanted="positive", options=()):
    times = []
    for _ in range(runs):
        accession, files = material.fresh(images)
        times.append(
            to_verdict(
                service, accession, lambda f=files: service.send(*f, options=options), wanted
            )
        )
    return np.array(times)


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
                f"Last image to stat, 95th percentile of {runs}",
                f"{np.percentile(ours[:, 1], 95):.2f} s",
            )
    negative = by_storescu(service, material, material.normal, 2, "negative")
    row("Last image to negative", f"{median(negative[:, 1]):.2f} s")
    memory = [f"{role} {peak_mb(service.child(role))} MB" for role in ROLES]
    decoders = sum(map(peak_mb, descendants(service.child("worker"))))
    row("Peak memory", f"{', '.join(memory)}; the worker's decoders {decoders} MB")


def peak_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) // 1024


def ingest(service, material):
    def rate(port, called, nodelay, images):
        _, files = material.fresh(images)
        os.sync()
        seconds = timed(
            lambda: storescu(port, *files, called=called, nodelay=nodelay).check_returncode()
        )
        service.settled()
        return len(files) / seconds

    with Orthanc() as orthanc:
        for name, nodelay in (("as shipped", False), ("with TCP_NODELAY=1", True)):
            ours = median(
                rate(service.settings.dicom_port, "ICHTRIAGE", nodelay, material.thin)
                for _ in range(3)
            )
            theirs = median(
                rate(orthanc.dicom_port, "ORTHANC", nodelay, material.thin)
                for _ in range(1 + 2 * nodelay)
            )
            row(
                f"Images a second, sender {name}",
                f"{ours:.0f}",
                f"Orthanc: {theirs:.0f}, {ours / theirs:.1f}x",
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


def idle(service, material):
    associations = [
        studies.associate(service.settings.dicom_port, material.thick) for _ in range(10)
    ]
    family = [psutil.Process(service.process.pid), *descendants(service.process)]
    time.sleep(1)
    for process in family:
        process.cpu_percent()
    time.sleep(8)
    row(
        "Idle, with ten open associations", f"{sum(p.cpu_percent() for p in family):.1f}% of a core"
    )
    for association in associations:
        association.release()


def poll_ms(service):
    with closing(http.client.HTTPConnection("127.0.0.1", service.settings.http_port)) as connection:

        def get(**headers):
            connection.request(
                "GET", "/api/v1/worklist", headers=bearer(service.admin_token) | headers
            )
            answer = connection.getresponse()
            answer.read()
            return answer.headers["etag"]

        unchanged = {"If-None-Match": get()}
        return [
            1000 * median(timed(lambda h=h: get(**h)) for _ in range(200)) for h in ({}, unchanged)
        ]


def polling(service, material):
    by_storescu(service, material, material.thick, 1)
    populate(service.database, first=1, last=2000, is_open=True)
    quiet = median(by_storescu(service, material, material.thick, 8)[:, 0])
    command = [
        sys.executable,
        "-m",
        "benchmarks.pollers",
        str(service.settings.http_port),
        "200",
        "120",
    ]
    with subprocess.Popen(command, env={**os.environ, "TOKEN": service.admin_token}) as pollers:
        time.sleep(2)
        busy = median(by_storescu(service, material, material.thick, 8)[:, 0])
        assert pollers.poll() is None
        pollers.kill()
    row(
        "Time to stat, 200 clients polling",
        f"{busy:.2f} s",
        f"none: {quiet:.2f} s, {busy / quiet - 1:+.0%}",
    )


def million(service, material):
    polling(service, material)
    few = poll_ms(service)
    for first in range(2001, 1_000_000, 100_000):
        populate(service.database, first=first, last=min(first + 99_999, 1_000_000), is_open=False)
    os.sync()
    many = poll_ms(service)
    row(
        "Poll, and 304, with 1,000,000 stored",
        "{:.1f} ms, {:.1f} ms".format(*many),
        "2,000 stored: {:.1f} ms, {:.1f} ms".format(*few),
    )
    year = "?start=2000-01-01T00:00:00Z"
    for name, path in (
        ("Stats", "/api/v1/stats"),
        ("Metrics", "/metrics"),
        ("Outcomes, 86,400 studies", "/api/v1/outcomes"),
        ("Outcomes, 1,000,000 studies", f"/api/v1/outcomes{year}"),
        ("Their CSV", f"/api/v1/outcomes.csv{year}"),
    ):
        row(name, f"{timed(lambda p=path: service.http.get(p).raise_for_status()):.2f} s")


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
            f"First byte, and last image, to stat: {name}",
            "{:.2f} s, {:.2f} s".format(*np.median(times, axis=0)),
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
    port, (_, files) = service.settings.dicom_port, material.fresh(material.thin)
    ours = timed(lambda: run("send", files[0].parent, "--port", port))
    service.settled()
    _, files = material.fresh(material.thin)
    theirs = timed(
        lambda: subprocess.run(
            [dcmtk("dcmsend"), "-aec", "ICHTRIAGE", "127.0.0.1", str(port), *files], check=True
        )
    )
    row("`send`, 300 slices", f"{ours:.1f} s", f"dcmsend: {theirs:.1f} s")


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


def commands(_service, material):
    for name, images in (("32", material.thick), ("300", material.thin)):
        folder = material.fresh(images)[1][0].parent
        row(f"`score` from cold, {name} slices", f"{timed(lambda f=folder: run('score', f)):.1f} s")


def thousand(_service, material):
    folder, small = material.folder / "thousand", studies.head(True, size=128, thickness_mm=10)
    for number in range(1000):
        studies.save(studies.as_new_study(small), folder / str(number))
    row(
        "`score`, 1,000 generated studies of 15 slices",
        f"{timed(lambda: run('score', '--json', folder)):.0f} s",
    )


def learning(_service, material):
    site = studies.write_site(material.folder / "site", range(40), size=256, thickness_mm=5)
    seconds = timed(lambda: run("evaluate", site, "--out", material.folder / "evaluation"))
    row("`evaluate`, 40 generated studies of 29 slices", f"{seconds:.0f} s")
    options = ["--from", "default", "--models", "locator", "--work", material.folder / "work"]
    tuned = material.folder / "tuned"
    seconds = timed(lambda: run("train", site, *options, "--steps", 20, "--out", tuned))
    row("`train`, 20 steps of each of the locator's networks on them", f"{seconds:.0f} s")


def large(service, material):
    images = studies.head(True, size=512, thickness_mm=145 / 300)
    study = studies.as_new_study(images[:1] * 3000)
    for number, image in enumerate(study):
        # The head, on top of a column of air as long as a body.
        image.PixelData = images[max(number - 2700, 0)].PixelData
        image.ImagePositionPatient[2] = round(number * 145 / 300, 3)
    _, waiting = by_storescu(service, material, study, 1)[0]
    row(
        "3,000 images: last image to stat",
        f"{waiting:.1f} s; worker {peak_mb(service.child('worker'))} MB",
    )


PARTS = {
    part.__name__: part
    for part in (
        latency,
        ingest,
        sustained,
        idle,
        variety,
        commands,
        learning,
        large,
        recovery,
        million,
        thousand,
    )
}


def main(arguments):
    logs.silence_libraries()
    with ExitStack() as stack:
        folder, settings = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        if "--postgres" in arguments:
            postgres, redis = stack.enter_context(Postgres()), stack.enter_context(Redis())
            settings = {"database_url": postgres.new_database(), "redis_url": redis.url}
        material = Material(folder)
        service = stack.enter_context(Service(folder / "service", **settings)).start()
        print(f"{'Real' if material.is_real else 'Generated'} scans, {os.cpu_count()} cores\n")
        print("| Measure | ichtriage | Baseline |\n|---|---|---|")
        for name in [name for name in arguments if name != "--postgres"] or PARTS:
            (PARTS | {"polling": polling})[name](service, material)


if __name__ == "__main__":
    main(sys.argv[1:])
