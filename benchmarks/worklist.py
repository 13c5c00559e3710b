"""The API, with many clients and many studies."""

import http.client
import os
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from statistics import median

import numpy as np
from tests.rig.service import bearer

from benchmarks.population import populate
from benchmarks.timing import by_storescu, row, timed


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


@contextmanager
def pollers(service):
    command = [sys.executable, "-m", "benchmarks.pollers", str(service.settings.http_port)]
    environment = {**os.environ, "TOKEN": service.admin_token}
    with subprocess.Popen([*command, "200", "120"], env=environment) as process:
        time.sleep(1.5)
        yield
        assert process.poll() is None
        process.kill()


def polling(service, material):
    by_storescu(service, material, material.thick, 1)
    populate(service.database, first=1, last=2000, is_open=True)
    alone, crowded = [], []
    for _ in range(5):  # By turns, since the cores' speed drifts.
        alone += [*by_storescu(service, material, material.thick, 4)[:, 0]]
        with pollers(service):
            crowded += [*by_storescu(service, material, material.thick, 4)[:, 0]]
    quiet, busy = median(alone), median(crowded)
    row(
        "Time to stat, 200 clients polling",
        f"{busy:.2f} s",
        f"none: {quiet:.2f} s, {busy / quiet - 1:+.0%}",
    )


def million(service, material):
    polling(service, material)
    for first in range(2001, 1_000_000, 100_000):
        populate(service.database, first=first, last=min(first + 99_999, 1_000_000), is_open=False)
    os.sync()
    with service.another() as small:
        by_storescu(small.start(), material, material.thick, 1)
        populate(small.database, first=1, last=2000, is_open=True)
        many, few = np.median([[poll_ms(service), poll_ms(small)] for _ in range(5)], axis=0)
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
