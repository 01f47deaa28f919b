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
_AGENT = re.compile(
    r"\b(t1 ?(w|wi)? ?(c|ce|gd|gad|gado|post|km)|(c|ce ?|gd)t1(wi?)?|ce|gd|gad\w*|km"
    r"|post(contrast|gad\w*|gd|c)?|contrast|enhanced)\b"
)
_NO_AGENT = re.compile(r"\b(pre(contrast|gad\w*|gd)?|non?|without|wo|nativ\w*|unenhanced)\b")
# Labels of subjects and visits, and "post-op", say nothing about the image.
_ASIDE = re.compile(
    r"(?i)(?<![a-z])((sub|ses)-[a-z0-9]+(?=_)|(pre|post)[-_ ]?(op|surg|treat|rt)[a-z]*)"
)
# These name a T1 or T2 but do not look like one.
_OTHER = re.compile(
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
    text = re.sub(r"(?i)\+ ?c(?![a-z])|(?<![a-z])c ?\+", " contrast ", text)
    text = re.sub(r"(?i)(?<=\d)(?=t[12])", " ", text).replace("*", " star ")
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


def _image_words(text: str) -> str:
    return _words(_ASIDE.sub(" ", text))


def contrast_from_name(text: str) -> str | None:
    """The contrast that a name states, or None if it states none or several.

    Examples
    --------
    >>> [contrast_from_name(name) for name in ("Ax T2 FLAIR", "sub-1_ce-gad_T1w.nii", "t1_t2")]
    ['flair', 't1ce', None]
    """
    words = _image_words(text)
    t1, t2, pd = (pattern.search(words) for pattern in (_T1, _T2, _PD))
    if _OTHER.search(words):
        return None
    if _FLAIR.search(words) and not _T1_FLAIR.search(words):
        return "flair"
    if sum(map(bool, (t1, t2, pd))) != 1:
        return None
    if t1:
        return "t1ce" if _AGENT.search(words) and not _NO_AGENT.search(words) else "t1"
    return "t2" if t2 else "pd"


def is_truth_name(text: str) -> bool:
    """Whether a name says that its file holds labels and not a scan."""
    words = re.findall(r"[a-z]+", _words(text))
    return any(word in _TRUTH_WORDS or word.endswith("mask") for word in words)


def names_another_kind(text: str) -> bool:
    """Whether a name says that its image is none of the contrasts, as an angiogram's does."""
    return bool(_OTHER.search(_image_words(text)))


def is_processed_name(text: str) -> bool:
    """Whether a name says that its image is a corrected copy of another, as ``t1_bias`` does."""
    return bool(_PROCESSED.search(_image_words(text)))


def says_no_agent(text: str) -> bool:
    """Whether a name says that no contrast agent had been given yet."""
    return bool(_NO_AGENT.search(_image_words(text)))


def contrasts_in(listed: str, count: int) -> list[str | None]:
    """The contrasts that we listed in a file of `count` volumes, if it still has that many."""
    names = listed.split(",")
    return [name if name in CONTRASTS else None for name in names] if len(names) == count else []
