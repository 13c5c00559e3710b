"""Trains each model from start to finish, and gives the files that a bundle keeps of it."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import nn

from ichtriage.inference.bundle import Bundle
from ichtriage.inference.locator_input import locator_input
from ichtriage.inference.manifest import LocatorNetwork, NetworkName
from ichtriage.training import export
from ichtriage.training.checkpoint import Checkpoint
from ichtriage.training.cnn3d.fit import MEMBERS, fit_cnn3d
from ichtriage.training.cnn3d.net import Cnn3d, Cnn3dEnsemble
from ichtriage.training.data.cache import Prepared
from ichtriage.training.kmc.fit import MAX_STUDIES, NETWORK_COUNT, Examples, fit_kmc
from ichtriage.training.kmc.report import plot_curves, write_answers
from ichtriage.training.locator.fit import fit_locator
from ichtriage.training.locator.net import HalfSizeNet, LocatorNet
from ichtriage.training.locator.transformer import Dinov2
from ichtriage.training.locator.trunks import EfficientNetB0, ResNet18, Trunk

Task = Callable[[str, int], Callable[[int], None]]
"""Starts a progress bar with a title and a total, and gives the function that moves it."""

TRUNKS: dict[LocatorNetwork, type[Trunk]] = {
    "scout": EfficientNetB0,
    "locator": ResNet18,
    "reviewer": Dinov2,
}
CALIBRATION_SLABS = 96


@dataclass(frozen=True)
class Job:
    training: Sequence[Prepared]
    held_out: Sequence[Prepared]
    start: Bundle | None
    seed: int
    rate: float
    batches: int
    workers: int
    work: Path
    task: Task

    @property
    def studies(self) -> list[Prepared]:
        return [case for case in self.training if case.case.is_study]

    @property
    def whole_studies(self) -> list[Prepared]:
        """Of the sources that have normal heads too. From others, `kmc` would learn the source."""
        whole = [case for case in self.studies if not case.case.is_part]
        sources = {case.case.source for case in whole if not case.case.ich}
        return [case for case in whole if case.case.source in sources]

    def start_weights(self, net: nn.Module, name: NetworkName) -> bool:
        """Load the starting bundle's weights into `net`, if it has that network."""
        if self.start is None or name not in self.start.manifest.networks:
            return False
        load_weights(net, self.start, name)
        return True

    def rate_for(self, *, resumed: bool) -> float:
        return self.rate if resumed else 1.0

    def checkpoint(self, name: str, *, steps: int, rate: float) -> Checkpoint:
        return Checkpoint(self.work / f"{name}-{steps}-steps-at-{rate:g}.pt")


def load_weights(net: nn.Module, bundle: Bundle, name: NetworkName) -> None:
    weights = safetensors.torch.load(bundle.read(f"{name}.safetensors"))
    net.load_state_dict(weights | export.matrices_in(bundle.read(f"{name}.onnx")))


def _files(name: NetworkName, net: nn.Module, onnx: bytes) -> dict[str, bytes]:
    # A bundle stays small by keeping the large matrices once, and the rest in half precision.
    kept_already = export.matrices_in(onnx)
    weights = {
        part: (value.half() if value.is_floating_point() else value).contiguous()
        for part, value in net.state_dict().items()
        if part not in kept_already
    }
    return {f"{name}.onnx": onnx, f"{name}.safetensors": safetensors.torch.save(weights)}


def train_locator(
    job: Job, name: LocatorNetwork, *, steps: int, pretrained: bool
) -> dict[str, bytes]:
    """One of the locator's networks."""
    torch.manual_seed(job.seed)
    net = LocatorNet(TRUNKS[name]())
    resumed = job.start_weights(net, name)
    if pretrained and not resumed:
        net.trunk.load_pretrained()
    _fit(job, name, net, steps=steps, rate=job.rate_for(resumed=resumed))
    return _files(name, net, served(name, net, _calibration(job)))


def train_screener(job: Job, resnet_weights: bytes, *, steps: int) -> dict[str, bytes]:
    """It always starts as a copy of the ResNet, so a bundle need not keep weights for it."""
    torch.manual_seed(job.seed)
    net = HalfSizeNet(ResNet18())
    net.load_state_dict(safetensors.torch.load(resnet_weights))
    origin = f"-from-{hashlib.sha256(resnet_weights).hexdigest()[:8]}"
    _fit(job, "screener", net, steps=steps, rate=1, origin=origin)
    return {"screener.onnx": served("screener", net, _calibration(job))}


def _fit(
    job: Job, name: str, net: LocatorNet, *, steps: int, rate: float, origin: str = ""
) -> None:
    fit_locator(
        net,
        [case for case in job.training if not case.case.is_part],
        steps=steps,
        seed=job.seed,
        rate=rate,
        batches=job.batches,
        workers=job.workers,
        checkpoint=job.checkpoint(name + origin, steps=steps, rate=rate),
        report=job.task(f"Training {name}", steps),
    )


def served(
    name: LocatorNetwork, net: LocatorNet, calibration: Iterable[NDArray[np.float32]]
) -> bytes:
    """The network as the ONNX that the service runs."""
    if name == "reviewer":
        return export.int8_matrices_onnx(net)
    # In float, the scout is already about as quick as the ResNet is in int8.
    return export.float_onnx(net) if name == "scout" else export.int8_onnx(net, calibration)


def _calibration(job: Job) -> Iterator[NDArray[np.float32]]:
    rng = np.random.default_rng(job.seed)
    # Half are bleeds, so that the ranges have room for them.
    bleeds = [case for case in job.training if case.case.ich]
    for pool in [bleeds, job.training] * (CALIBRATION_SLABS // 2):
        case = pool[int(rng.integers(len(pool)))]
        bleeding_first = case.slice_labels[:, 0] + rng.random(len(case.brain_cm2))
        yield locator_input(case.head, np.argsort(bleeding_first)[-1:])


def train_cnn3d(job: Job, *, steps: int) -> dict[str, bytes]:
    torch.manual_seed(job.seed)
    members = [Cnn3d() for _ in range(MEMBERS)]
    ensemble = Cnn3dEnsemble(members)
    rate = job.rate_for(resumed=job.start_weights(ensemble, "cnn3d"))
    for index, member in enumerate(members):
        fit_cnn3d(
            member,
            job.studies,
            steps=steps,
            rate=rate,
            seed=job.seed * MEMBERS + index,
            checkpoint=job.checkpoint(f"cnn3d-{index}", steps=steps, rate=rate),
            report=job.task(f"Training cnn3d, {index + 1} of {MEMBERS}", steps),
        )
    return _files("cnn3d", ensemble, export.cnn3d_onnx(ensemble))


def train_kmc(job: Job, *, effort: float) -> dict[str, bytes]:
    finished = job.work / f"kmc-at-{effort:g}.onnx"
    if not finished.exists():
        report = job.task("Training kmc", NETWORK_COUNT)
        ranked = fit_kmc(job.whole_studies, seed=job.seed, effort=effort, report=report)
        chosen = [tried[0] for tried in ranked]
        unseen = Examples.of([c for c in job.held_out if c.case.is_study][:MAX_STUDIES])
        plot_curves(chosen, job.work / "kmc_curves.png")
        write_answers(ranked, unseen, job.work / "kmc_answers.json")
        partial = finished.with_suffix(".partial")
        partial.write_bytes(export.kmc_onnx(chosen))
        partial.replace(finished)
    return {"kmc.onnx": finished.read_bytes()}
