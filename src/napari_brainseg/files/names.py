"""What a file's name or a series' description says about its image."""

import re
from os import PathLike
from pathlib import Path

from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.files.formats import ending_of

SPELLING = {"flair": "FLAIR", "t2": "T2", "t1ce": "T1ce", "t1": "T1", "pd": "PD"}

_TRUTH_WORDS = {
    "annotation", "consensus", "groundtruth", "gt", "label", "labelmap", "labels", "mask", "masks",
    "dseg", "roi", "seg", "segm", "segmentation", "segmentations", "truth",
    "rtss", "rtstruct", "segmentacao", "segmentacion", "segmentazione", "segmentierung", "maske",
    "mascara", "maschera", "masque",
}  # fmt: skip

# Each is searched for in a name's words, which are joined by single spaces.
_FLAIR = re.compile(r"flair|\b(t2 ?f|flr|dark ?fluid|da fl|spcir)\b")
_T1 = re.compile(
    r"\b(?:[sec]|ce|gd|w?ip|3d|ax|sag|cor)?t1(?!\d)|mp ?2?rage|spgr|\b(mpr ns|bravo|tfl)\b"
)
# A "T1 FLAIR" is T1-weighted. With other words between, "t1" is more often a visit or a space.
_TECHNIQUE = r"(?:(?:fs|fat ?sat|tirm|ir|[tf]?se|[23]d|blade|prop\w*|tra\w*|ax\w*|sag\w*|cor\w*) )*"
_T1_FLAIR = re.compile(
    rf"\bt1w? ?{_TECHNIQUE}(flair|dark ?fluid|da fl)|(flair|dark ?fluid) {_TECHNIQUE}t1\b"
)
_T2 = re.compile(r"\b(?:[se]|w?ip|3d|ax|sag|cor)?t2(?!\d)")
_PD = re.compile(r"\bpd(wi?\b|\b(?! \d+\b))|proton ?density")
_GADOLINIUM = (
    r"(?:[ck]ontrast\w*|gad\w*|gd|ce|km|mdc|dotarem|(?:multi|pro)hance|clariscan"
    r"|magnevist|omniscan|inject\w+|enhanced|контраст\w*|造影|增强)"
)
_AGENT = re.compile(
    rf"\b(t1 ?(w|wi)? ?(c|ce|gd|gad|gado|post|km)|(c|ce ?|gd)t1(wi?)?|{_GADOLINIUM}"
    rf"|(post|with|mit)({_GADOLINIUM}|c|con)|(w|with) con|post)\b"
)
# "Without" and "before", in the languages of scanners' protocols.
_WITHOUT = (
    r"(?:no[nt]?|with ?out|wo|w o|w out|ohne|kein|sans|sin|senza|sem|zonder|utan|uden|uten|bez"
    r"|pr[eé]|prae?|prä|before|prior to|vor|avant|antes|без|до|非)"
)
_NEGATED_AGENT = re.compile(
    rf"(?:\b|(?<=t1)|(?<=t1w))(?!since?\b){_WITHOUT} ?"
    r"(?:(?:iv|i v|de|di|mezzo|medio|meio|produit) )*"
    rf"(?:{_GADOLINIUM}|c|cont?)\b|\b(?:s contraste|kontrasts[iı]z|ncet1w?|un ?enhanced)\b"
    rf"|\b{_GADOLINIUM} (?:none|neg|negative|free|frei|false|off|(?:no|pre)$)\b"
)
# Alone, as in "T1 wo", a negation is about the agent. In "T1 no FS" it is about something else.
_NO_AGENT = re.compile(
    r"\b(pr[eé]|nati[vf]\w*|plain|(?<=t1 )nce?|(non?|without|wo|w o|ohne|sans|sin|senza|sem|zonder)"
    r"(?! (fs|fat\w*|sat|sp[a]?ir|mtc?|fc|flow\w*|sel\w*|sense|moco|angle\w*|gap|\d+)\b))\b"
)
# This names an examination, and fits both of its T1s.
_WITH_AND_WITHOUT = re.compile(
    r"\b(?:(?:w|with|mit|avec|con) (?:and |und |et |y |e )?(?:wo|w o|without|ohne|sans|sin|senza)"
    r"|(?:wo|w o|without|ohne|sans|sin|senza) (?:and |und |et |y |e )?(?:w|with|mit|avec|con)"
    rf"|wwo)\b(?: iv)?(?: {_GADOLINIUM}\b)?"
)
# With no other word for a contrast, these name the two T1s.
AROUND_INJECTION = re.compile(
    r"(?i)(?<![a-z])(?:pre|post)[-_ ]?(?:contrast|gad(?:o|olinium)?|gd|km)(?![a-z])"
)
# Labels of subjects and visits, and "post-op", say nothing about the image.
_SUBJECT_OR_VISIT = re.compile(
    r"(?i)(?<![a-z])((sub|ses)-[a-z0-9]+(?=_)|(pre|post)[-_ ]?(op|surg|treat|rt)[a-z]*)"
)
# The BIDS entities that tell one visit's files apart.
ENTITIES = "acq|ce|chunk|desc|echo|inv|label|mod|part|rec|res|run|space|task"
_ENTITY = re.compile(rf"(?<![^_])(sub|ses|{ENTITIES})-([a-z0-9+]+)(?=_)", re.IGNORECASE)
_SUFFIXED = re.compile(rf"{_ENTITY.pattern}_(t[12]w|pdw|flair)\b", re.IGNORECASE)
_NO_AGENT_LABELS = ("", "none", "n", "n/a", "na", "0", "off", "false")
# These name a T1 or T2 but do not look like one.
_OTHER_SEQUENCE = re.compile(
    r"\b(t2 ?star\w*|t[12] ?(map|rho)|swi|swan|hemo|dwi|adc|dti|bold|perf\w*"
    r"|tof(3d|2d)?|mra|mrv|angio(gra\w+)?|part phase|fieldmap)\b"
)
_PROCESSED = re.compile(r"\b(bias\w*|unbiased|n[34](itk)?|corrected|denoised|norm(ali[sz]ed)?)\b")


def stem(path: str | PathLike[str]) -> str:
    """A file's name without its image ending, such as ``.nii.gz``."""
    name = Path(path).name
    return name[: len(name) - len(ending_of(name))]


def _words(text: str) -> str:
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text[: len(text) - len(ending_of(text))])
    text = re.sub(r" ?\(([-+])\)", r"\1", text.replace("−", "-"))
    text = re.sub(r"(?i)(\+/?-|±) ?(c|gd)(?![a-z])", " ", text)
    text = re.sub(r"(?i)\+ ?cm?(?![a-z])|(?<![a-z])c ?\+", " contrast ", text)
    # A minus sign, and not a hyphen between two words.
    minus = r"(?i)(?<=[ _(])-(c|gd|gad|km)(?![a-z])|(?<![a-z])(c|gd|gad|km)-(?![^ _)])"
    text = re.sub(minus, " without contrast ", text)
    text = re.sub(r"(?i)(?<=\d)(?=t[12])", " ", text).replace("*", " star ")
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


def _words_of_entity(entity: re.Match[str]) -> str:
    """A BIDS label is free text. Only the suffix names the contrast, and a few labels an agent."""
    key, label = entity[1].lower(), entity[2]
    if key == "ce":
        return "gd" if names_an_agent(label) else "without gd"
    if key in ("acq", "desc") and "ce-" not in entity.string.lower().replace("space-", ""):
        if contrast_from_name(f"t1 {label}") == "t1ce":
            return "gd"
        return "without gd" if says_no_agent(label) else ""
    return entity[0] if key == "part" else ""


def _image_words(text: str) -> str:
    if text.startswith("sub-") or _SUFFIXED.search(text):
        text = _ENTITY.sub(_words_of_entity, text)
    return _WITH_AND_WITHOUT.sub("", _words(_SUBJECT_OR_VISIT.sub(" ", text)))


def _is_enhanced(words: str) -> bool | None:
    """Whether the words say that an agent had been given, or None if they do not tell."""
    if _NEGATED_AGENT.search(words):
        return False
    # Before the "T1" may stand a visit or a protocol, as in pre_t1_gd and post_t1_native.
    t1 = _T1.search(words)
    if _AGENT.search(words, t1.start() if t1 else 0):
        return True
    return False if _NO_AGENT.search(words) else True if _AGENT.search(words) else None


def contrast_from_name(text: str) -> str | None:
    """The contrast that a name states, or None if it states none or several.

    Examples
    --------
    >>> [contrast_from_name(name) for name in ("Ax T2 FLAIR", "sub-1_ce-gad_T1w.nii", "t1_t2")]
    ['flair', 't1ce', None]
    """
    words = _image_words(text)
    t1, t2, pd = (pattern.search(words) for pattern in (_T1, _T2, _PD))
    if _OTHER_SEQUENCE.search(words):
        return None
    if _FLAIR.search(words) and not _T1_FLAIR.search(words):
        return "flair"
    if not (t1 or t2 or pd):
        t1 = AROUND_INJECTION.search(words)
    if sum(map(bool, (t1, t2, pd))) != 1:
        return None
    if t1:
        return "t1ce" if _is_enhanced(words) else "t1"
    return "t2" if t2 else "pd"


def is_truth_name(text: str) -> bool:
    """Whether a name says that its file holds labels and not a scan."""
    if _SUFFIXED.search(text):
        text = _ENTITY.sub("", text)
    words = re.findall(r"[a-z]+", _words(text))
    return any(word in _TRUTH_WORDS or word.endswith("mask") for word in words)


def names_another_kind(text: str) -> bool:
    """Whether a name says that its image is none of the contrasts, as an angiogram's does."""
    return bool(_OTHER_SEQUENCE.search(_image_words(text)))


def is_processed_name(text: str) -> bool:
    """Whether a name says that its image is a corrected copy of another, as ``t1_bias`` does."""
    return bool(_PROCESSED.search(_words(_SUBJECT_OR_VISIT.sub(" ", text))))


def says_no_agent(text: str) -> bool:
    """Whether a name says that no contrast agent had been given yet."""
    return _is_enhanced(_image_words(text)) is False


def names_an_agent(text: str) -> bool:
    """Whether the text of a contrast agent's field, or a BIDS ``ce`` label, names one."""
    return text.strip().lower() not in _NO_AGENT_LABELS and not says_no_agent(text)


def contrasts_in(listed: str, count: int) -> list[str | None]:
    """The contrasts listed in the header of one of our files, if it still has `count` volumes."""
    names = listed.split(",")
    return [name if name in CONTRASTS else None for name in names] if len(names) == count else []
