"""Reads from an English report whether there is intracranial haemorrhage, or abstains.

Each mention of blood is judged within its clause. The impression decides if it speaks of
blood; else the findings do. A wrong label does more harm than none, so doubt abstains.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto

MAX_CHARACTERS = 200_000
MAX_CLAUSE_CHARACTERS = 1000


class Mention(Enum):
    PRESENT = auto()
    ABSENT = auto()
    DOUBTFUL = auto()
    NO_NEW = auto()
    """Says nothing of blood that was there before."""
    OLD = auto()
    CHRONIC_COLLECTION = auto()
    """A chronic subdural, on which readers themselves disagree."""


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(patterns)})\b")


_SKIPPED = r"(?:clinical |relevant |patient )?(?:history|hx|indications?|information|details|data|question|context|notes?|statement)|clinical|reason[ \w]{0,20}|question|technique|protocol|comparisons?|exam(?:ination)?|procedure|study|recommendations?|communication|dose|diagnosis|symptoms"
_SUMMARY = r"impressions?|conclusions?|opinion|summary|interpretation|comment"
_BODY = r"findings?|report|results?|description|observations?"
_HEADING = re.compile(
    rf"(?:^|(?<=[.!?])\s|(?=\b(?:impression|findings|conclusion)s?:))[ \t*#]*(?:final )?"
    rf"(?:(?P<skipped>{_SKIPPED})|(?P<summary>{_SUMMARY})|(?P<body>{_BODY})|(?P<addendum>addendum[^:\n]{{0,40}}))"
    r"[ \t*]*(?::|$)",
    re.MULTILINE,
)
_SPACES = r"subdural|epidural|extradural|subarachnoid|intraventricular|extra-? ?axial"
_BLOOD = _any(
    r"(?:micro|re-?)?ha?emorrhag\w*",
    r"ha?emorhage|ha?emmorr?hage",
    r"ha?ematomas?|ha?ematomata",
    r"(?:micro|re-?)?bleed(?:s|ing)?",
    r"blood(?! (?:vessel|flow|pressure|thinner|brain|pool|test|culture|work|sugar|supply))",
    r"[act]?(?:sdh|sah|edh|ivh|iph|ich)s?(?<!each)",
    r"(?:subdural|epidural|extradural)s?(?= ?(?:$|,|is|are|has|have|or|and|with|along|over|measur))",
    rf"(?:hyper(?:dense|attenuating)|high[- ](?:density|attenuation)|acute)[ \w-]{{0,25}}(?:{_SPACES}) (?:fluid )?collections?",
)
_INSIDE = _any(
    _SPACES,
    r"intra-?(?:cranial|cerebral|parenchymal|axial)|parenchymal?|cerebr\w+|cerebell\w+|brain\w*",
    r"sulc\w+|cistern\w*|ventric\w+|falx|\w*falcine|tentori\w+|thalam\w+|ganglia|pons|pontine|lobe",
    r"sdh|sah|edh|ivh|iph|ich",
)
_OUTSIDE = _any(
    r"scalp|sub-?galeal|galeal|subcutaneous|soft[- ]tissues?|extra-?(?:cranial|calvarial)|forehead",
    r"(?:peri|pre|intra|retro|supra|infra)-?(?:orbital|septal|bulbar)|orbit\w*|facial|cheek|vitreous",
    r"(?:maxillary|sphenoid|frontal|ethmoid|paranasal) (?:sinus\w*|antrum)|mastoid\w*|middle ear|nasal",
)
_NEGATION = _any(
    r"no|not|nor|neither|without|nil|never|negative for|absence of|free of|lack of|rather than",
    r"against|instead of|as opposed to|nothing to|fails? to \w+|excludes|rules out|-ve for|w/o",
)
_NEGATED_AFTER = re.compile(
    r"^[ \w,/()-]{0,70}?\b(?:(?:is|are|was|were) (?:not (?:seen|identified|present|evident|detected|demonstrated|"
    r"visuali[sz]ed|visible|apparent|appreciated|shown|observed|confirmed)|absent|excluded|ruled out)|"
    r"has been (?:excluded|ruled out))\b|^\W*(?:none|no|nil|absent|negative|not (?:seen|identified|present))\b"
)
# These begin as a negation does, and deny something else.
_FALSE_NEGATION = _any(
    r"(?:no|not|without)(?: \w+){0,3}? (?:change[ds]?|increased?|decreased?|progress\w+|enlarge\w+|expan\w+|"
    r"growth|worsening|difference|larger|smaller|(?:fully |completely )?resol\w+)",
    r"not only|with(?: and| or)? without",
)
_DOUBT = _any(
    r"(?:cannot|can not|can't|could not|not|difficult to|unable to|impossible to|hard to)"
    r"(?: \w+){0,3}? (?:exclude[ds]?|ruled? out|assess\w*|evaluate\w*)",
    r"possibl[ey]|possibility|may|might|could|questionable|questioned|query|equivocal|indeterminate|uncertain",
    r"suspicious|suspect\w*|suspicion|concerning for|concern for|worrisome|versus|vs|differential|either",
    r"less likely|unlikely|if|potential\w*|(?:to )?(?:exclude|rule out)|r/o|obscur\w+",
)
_PURPOSE = _any(
    r"risk (?:of|for)|(?:evaluat\w+|assess\w*|monitor\w*|sensitive|look\w*) for|protocol"
)
_OLD = _any(
    r"old|remote|chronic|prior|previous|history of|sequelae? of|resolved|resolution of|healed|evacuated",
    r"h/o|s/p|status post|evacuation of|site of|removal of",
)
_GONE_AFTER = re.compile(
    r"^.{0,90}?\b(?:(?:has|have|is|are)(?: \w+){0,2}? (?:resolved|resorbed|cleared|evacuated)|no longer)\b"
    r"|^\W*(?:now )?resolved\b"
)
_STILL_THERE = _any(
    r"(?:sub)?acute|residual|persist\w+|recurrent|new|fresh|hyperdense|(?:near|partial|incomplete)\w*",
    r"almost|largely|mostly|not (?:\w+ )?resolved",
)
_SEEN_BEFORE = re.compile(
    r"\b(?:compared? (?:to|with)|since|from|than|on|relative to)(?: the)? (?:prior|previous)\b"
)
_NEW = _any(r"new|additional|further|other|recurrent|increased|increasing|worsening|re-?bleed\w*")
_NORMAL = _any(
    r"no (?:evidence (?:of|for) |ct evidence of )?(?:an? )?(?:acute |significant )*(?:intra-?cranial )?"
    r"(?:abnormalit(?:y|ies)|findings?|process|pathology|injury)(?! (?:of|in) the (?!brain|head))",
    r"(?:normal|unremarkable|negative)(?: \S+){0,3}? (?:ct|study|exam\w*|scan|brain|head|appearances?)",
    r"(?:ct|study|exam\w*|scan|brain|head)(?: \w+){0,3}? (?:within normal limits|(?:is|are) (?:normal|unremarkable))",
    r"^\W*(?:normal|negative|unremarkable|nad)(?=\W*$)",
)
_NOT_A_READING = _any(r"non-?diagnostic|not diagnostic|uninterpretable")
_CLAUSE_BREAK = re.compile(
    r"[.;!](?!\d)|\n\s*\n|\n(?=\s*(?:[-*\u2022]|\d+[.)]|[\w /-]{2,30}:|no\b|there\b))|"
    r"\b(?:but|however|although|though|except|apart from|aside from|other than|whereas)\b|"
    r",? (?:and )?(?=there (?:is|are)\b)|, (?=no\b)"
)
# After one of these, a clause has left its negation behind.
_NEW_STATEMENT = re.compile(
    r"\b(?:with|from|due to|secondary to|related to|associated with|despite|around|surrounding|overlying|adjacent to)\b(?! (?:evidence|suggest))|"
    r"(?:,|\band\b) ?(?=(?:an?|the|stable|unchanged|small|large|thin|trace|persistent|residual|known|left|right)\b)"
)


def _sections(report: str) -> dict[str, str]:
    found = dict.fromkeys(("skipped", "summary", "body", "addendum"), "")
    kind, start = "body", 0
    for heading in [*_HEADING.finditer(report), None]:
        part = report[start : heading.start() if heading else None]
        if kind == "skipped":
            # With no heading to end it, the history ends at its first paragraph or line.
            first, *rest = re.split(r"\n\s*\n" if heading else r"\n", part.strip(), maxsplit=1)
            found["body"] += "\n\n".join(["", *rest]) if not heading or not heading["body"] else ""
            part = first
        found[kind] += f"\n\n{part}"
        if heading:
            kind, start = str(heading.lastgroup), heading.end()
    return found


def _is_outside(before: str, after: str) -> bool:
    near = " ".join(re.split(r",|\b(?:and|or|with|without)\b", before)[-1].split()[-5:])
    beyond = " ".join(
        re.split(r",|\b(?:and|or|with|without|under\w*|beneath|deep to)\b", after)[0].split()[:8]
    )
    return bool(_OUTSIDE.search(f"{near} {beyond}")) and not _INSIDE.search(near)


def _judge(clause: str, blood: re.Match[str]) -> Mention | None:
    before, after = clause[: blood.start()], clause[blood.end() :]
    if not _INSIDE.search(blood[0]) and _is_outside(before, after):
        return None
    if before.endswith(("non-", "non ")):
        return Mention.ABSENT
    if _PURPOSE.search(before):
        return None
    if (
        re.search(r"\b(?:cannot|not|difficult|unable)\b.{0,30}\b(?:exclude|rule)", clause)
        or "?" in clause
    ):
        return Mention.DOUBTFUL
    statement = _NEW_STATEMENT.split(_FALSE_NEGATION.sub("", before))[-1]
    if negation := _NEGATION.search(statement):
        only_new = _NEW.search(statement[negation.end() :] + blood[0])
        return Mention.NO_NEW if only_new else Mention.ABSENT
    if _NEGATED_AFTER.search(after):
        return Mention.ABSENT
    rest = _NEW_STATEMENT.split(after)[0]
    if _DOUBT.search(statement) or _DOUBT.search(rest):
        return Mention.DOUBTFUL
    qualifiers = _SEEN_BEFORE.sub("", statement)
    if gone := _GONE_AFTER.search(after):
        return (
            Mention.PRESENT
            if _STILL_THERE.search(gone[0][-30:]) or "residual" in after
            else Mention.OLD
        )
    if (
        _OLD.search(qualifiers) or re.match(r" ?(?:evacuation|cavity)", after)
    ) and not _STILL_THERE.search(qualifiers):
        subdural = re.search(r"subdural|sdh", qualifiers + blood[0])
        return Mention.CHRONIC_COLLECTION if subdural and "chronic" in qualifiers else Mention.OLD
    return Mention.PRESENT


def _mentions(section: str) -> Iterator[Mention]:
    section = re.sub(r"\b(vs|e\.g|i\.e|dr|approx)\.", r"\1", section)
    for piece in _CLAUSE_BREAK.split(section):
        clause = " ".join(piece.split())[:MAX_CLAUSE_CHARACTERS]
        yield from filter(None, (_judge(clause, blood) for blood in _BLOOD.finditer(clause)))


def label_report(report: str) -> bool | None:
    """True for blood inside the skull, new or known; False for none; None when unsure."""
    if len(report) > MAX_CHARACTERS:
        return None
    sections = _sections(
        re.sub(r"[ \t\xa0]+", " ", report.casefold().replace("\r\n", "\n").replace("\r", "\n"))
    )
    addendum, summary, body = (set(_mentions(sections[k])) for k in ("addendum", "summary", "body"))
    for later in (addendum, summary):
        if Mention.PRESENT in later:
            return True
        if Mention.DOUBTFUL in later or Mention.CHRONIC_COLLECTION in later:
            return None
        if later is addendum and Mention.ABSENT in addendum:
            return False
    text = " ".join(f"{sections['summary']} {sections['body']}".split())
    calls_it_normal = bool(
        _NORMAL.search(" ".join((sections["summary"] or sections["body"]).split()))
    )
    denies = Mention.ABSENT in summary or (calls_it_normal and bool(sections["summary"]))
    if Mention.PRESENT in body:
        return None if denies else True
    if Mention.CHRONIC_COLLECTION in body or _NOT_A_READING.search(text):
        return None
    if Mention.DOUBTFUL in body:
        return False if Mention.ABSENT in summary else None
    return False if calls_it_normal or (summary | body) & {Mention.ABSENT, Mention.OLD} else None
