"""What a frame's tags say against scoring it. The pixels have their say later."""

import re
from dataclasses import dataclass

from ichtriage.imaging.headers import Frame
from ichtriage.reasons import Reason


def _words(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![^\W\d_])(?:{'|'.join(patterns)})(?![^\W\d_])", re.IGNORECASE)


_AGENT = r"(?:IV\W?)?(?:contrast\w*|kontrast\w*|KM|MDC|CE|C)"
_PLAIN = _words(
    rf"(?:non?|pre|sin|sem|sans|senza|ohne|zonder|utan|uten|bez)[\W_]*{_AGENT}",
    r"w/?o|without|plain|nativ\w*|unenhanced|non\W?(?:con|enhanced)|NCCT|NECT|VNC|C-(?!\w)",
)
_BOTH = re.compile(r"w\W*(?:and\W*)?w/?o|w/?o\W*(?:and\W*)?w\b|with\W*(?:and)?\W*without", re.I)
_CONTRAST = _words(
    r"CTA|CTV|CECT|angio\w*|veno\w*|arterial|venous|enhanced|contrast\w*|kontrast\w*|KM|MDC",
    r"post\W?(?:con|C|IV)|C\+|inject[ée]\w*",
    r"(?:avec|with|mit|con|w)[\W_]+(?:IV|inj\w*|con|C)",
)
_PLUS_C = re.compile(r"\+\s?C(?![\w-])", re.IGNORECASE)
_NO_AGENT = re.compile(r"\W*|0+(\.0+)?( ?ml)?|n|no|n/?a|none?|nil|null|keine?|nein|aucun", re.I)
_PERFUSION = _words("perfusi?[oó]n", "CTP", "R?CB[FV]", "MTT", "TTP", "TMAX")
_PROJECTION = _words("MIP", "MINIP", "VRT?", "SSD")
# GE by name; Siemens from 60 up; Canon's FC30s, 50s and 80s; Philips's Y family.
_SHARP_KERNEL = re.compile(
    r"BONE.*|EDGE|LUNG|ULTRA|[BHIJUQ][A-Z]?[6-9]\d.*|FC(3[015]|5\d|8\d).*|Y[A-F]|[DEL]"
)
_BONE = _words("bone", "knochen\\w*", "osseu\\w+", "hueso", "osso", "bein", "bot")
_SOFT = _words("brain", "soft", "std", "standard", "hirn\\w*", "weichteil\\w*")


@dataclass(frozen=True)
class SeriesRules:
    """A site's own patterns, searched for in Series Description without regard to case."""

    include: re.Pattern[str] | None = None
    exclude: re.Pattern[str] | None = None

    def includes(self, frame: Frame) -> bool:
        return bool(self.include and self.include.search(frame.description))

    def objection(self, frame: Frame) -> Reason | None:
        if frame.problem:
            return frame.problem
        if self.exclude and self.exclude.search(frame.description):
            return Reason.EXCLUDED_BY_SITE
        if "LOCALIZER" in frame.image_type:
            return Reason.LOCALIZER
        if frame.plane is None:
            return Reason.NO_GEOMETRY
        if not frame.plane.is_axial:
            return Reason.NOT_AXIAL
        return None if self.includes(frame) else _protocol_objection(frame)


def _protocol_objection(frame: Frame) -> Reason | None:
    labels = " ".join([frame.description, *frame.image_type[2:]])
    if _PERFUSION.search(labels):
        return Reason.PERFUSION
    if _PROJECTION.search(labels):
        return Reason.PROJECTION
    if _has_contrast(frame):
        return Reason.CONTRAST
    named_bone = _BONE.search(frame.description) and not _SOFT.search(frame.description)
    if _SHARP_KERNEL.fullmatch(frame.kernel) or (named_bone and not frame.kernel):
        return Reason.BONE_KERNEL
    return None


def _has_contrast(frame: Frame) -> bool:
    # "W/WO" names the whole examination, and says nothing of this series.
    description = "" if _BOTH.search(frame.description) else frame.description
    # Some scanners copy the agent into every series of a study that used it.
    if _PLAIN.search(description):
        return False
    given = not (_NO_AGENT.fullmatch(frame.contrast_agent) or _PLAIN.search(frame.contrast_agent))
    return given or bool(_CONTRAST.search(description) or _PLUS_C.search(description))
