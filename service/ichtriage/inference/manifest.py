"""What a bundle says of itself, in `manifest.json`."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from ichtriage.frozen import Frozen
from ichtriage.subtypes import Subtype
from ichtriage.verdict import ModelScores

ModelName = Literal["cnn3d", "kmc", "locator"]
# The locator is up to four networks, the quickest first. One of them has its name.
LocatorNetwork = Literal["screener", "scout", "locator", "reviewer"]
NetworkName = Literal[ModelName, LocatorNetwork]
Probability = Annotated[float, Field(ge=0, le=1)]
FileName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]

MIN_SUBTYPE_AUC = 0.8


class DataSet(Frozen):
    name: str
    terms: str
    cases: int


class ModelRecord(Frozen):
    data: list[DataSet]
    """Everything that the weights learnt from, through earlier bundles too."""
    steps: int
    seed: int


class Threshold(Frozen):
    value: Probability
    basis: str
    """How it was set, and on how many cases."""


class Fusion(Frozen):
    """A logistic regression on the logits of the three scores. It can only add positives."""

    weights: dict[ModelName, float]
    bias: float
    threshold: Probability


class Manifest(Frozen):
    format: Literal[2, 3] = 3
    """Format 2 has no screener and no reviewer."""
    name: str
    files: dict[FileName, str]
    """SHA-256 of each file of the bundle."""
    models: dict[ModelName, ModelRecord]
    screener: ModelRecord | None = None
    scout: ModelRecord | None = None
    reviewer: ModelRecord | None = None
    pretrained_terms: str | None = None
    threshold: Threshold
    """The locator's."""
    model_thresholds: dict[ModelName, Threshold] = {}
    """Of `cnn3d` and `kmc`. They decide nothing, and tell a reader whether a score is high."""
    papers_threshold: Threshold | None = None
    fusion: Fusion | None = None
    subtype_auc_among_bleeds: dict[Subtype, float] = {}
    """On bleeds held out from training. Readers see only those above `MIN_SUBTYPE_AUC`."""

    @property
    def networks(self) -> dict[NetworkName, ModelRecord]:
        """Each has an ONNX file of its name."""
        named: dict[NetworkName, ModelRecord | None] = {
            "screener": self.screener,
            "scout": self.scout,
        }
        named.update(self.models.items())
        named["reviewer"] = self.reviewer
        return {name: record for name, record in named.items() if record}

    @property
    def thresholds(self) -> ModelScores:
        others = {name: threshold.value for name, threshold in self.model_thresholds.items()}
        return ModelScores.model_validate({**others, "locator": self.threshold.value})

    @property
    def shown_subtypes(self) -> list[Subtype]:
        aucs = self.subtype_auc_among_bleeds
        return [subtype for subtype, auc in aucs.items() if auc > MIN_SUBTYPE_AUC]

    @property
    def terms(self) -> list[str]:
        data = {f"{d.name}: {d.terms}" for net in self.networks.values() for d in net.data}
        start = [f"Pretrained weights: {self.pretrained_terms}"] if self.pretrained_terms else []
        return [*sorted(data), *start]


class TrainedOn(Frozen):
    """`trained_on.json`: fingerprints that let `evaluate` and `calibrate` spot training cases."""

    heads: list[str] = []
    patients: list[str] = []
