"""The commands that need no server."""

from tests.rig import studies
from tests.rig.service import run

from benchmarks.timing import row, timed


def cold(_service, material):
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
