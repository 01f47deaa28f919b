"""The words of a name that say whose image it is, and from which visit."""

import re
from dataclasses import dataclass
from functools import lru_cache

from napari_brainseg.files.names import (
    AROUND_INJECTION,
    ENTITIES,
    contrast_from_name,
    is_truth_name,
    names_another_kind,
)

_VISIT = (
    r"ses-[a-z0-9]+|(?:visit|session|time[-_ ]?point|tp|week|wk|month|day|year|exam)[-_ ]?\d+"
    r"|follow[-_ ]?up(?:[-_ ]?\d{1,2}(?!\d))?|fu\d*|baseline|before|after"
    r"|(?:pre|post)[-_ ]?(?:op|surg|treat|rt)[a-z]*|\d+[-_ ]?(?:days?|weeks?|months?|years?)"
    r"|(?:19|20)\d\d[-_.]?(?:0[1-9]|1[0-2])[-_.]?(?:0[1-9]|[12]\d|3[01])(?:\d{6})?"
)
_WORD = re.compile(
    rf"(?i)([\W_]*)((?:{_VISIT}|(?:sub|{ENTITIES})-[a-z0-9]+(?=_|$)|\d\.\d+(?:mm|t))(?![^\W_])"
    r"|[^\W_]+)"
)
_IS_VISIT = re.compile(_VISIT)
# As a folder's whole name. In a file's, these are more often a contrast, a version or an agent.
_VISIT_FOLDER = re.compile(
    rf"(?i)[tv]\d\d?|pre|post|(study|scan|mri?)[-_ ]?\d|(?:{_VISIT})([-_]\d)?"
)
_TECHNIQUE = re.compile(
    rf"({ENTITIES})-.+|ax(ial)?|tra(ns\w*)?|sag(ittal)?|cor(onal)?|obl(ique)?|[234]d|iso\w*"
    r"|[\d.]+(mm|t)|head|brain|mri?|anat\w*|structural|scans?|im(g|ages?)?|vol(umes?)?|nii|nifti"
    r"|(series|ser|se|im|img|image|echo)\d+|series|e[12]|w|wi|weighted|wip|[tf]?se|frfse|ir|tirm"
    r"|[tf]fe|gre?|fl[23]d\w*|mpr|ns|spc|space|cube|vista|vibe|blade|prop(eller)?|dixon|fs|fat|sat"
    r"|fatsat|sp[a]?ir|dark|fluid|darkfluid|da|fl|sense|clear|grappa|fast|hr|hires|highres|thin"
    r"|c|ce|gd|gad\w*|km|contrast|enhanced|(pre|post)(contrast|gad\w*|gd|c)|native?|no|non|wo"
    r"|o|iv|ohne|mit|sans|avec|sin|con|senza|sem|zonder|mdc|[ck]ontrast\w+|kontrast|unenhanced"
    r"|with(out)?|raw|orig(inal)?|copy|bias\w*|unbiased|n[34](itk)?|corr(ected)?|denoised"
    r"|norm(ali[sz]ed)?|(co)?reg(istered)?|aligned|resampled|warped|(un|skull)?stripped|skull|bet"
    r"|ss|defaced|crop(ped)?|(pre)?proc(essed)?|pp|mni\d*|sri\d*"
    r"|dicom|routine|protocol|standard|std|neuro|nav|long(tr)?|drive|mvxd|flex|ideal|cs|dl|recon"
)
# In a truth's name, these say what was outlined or by whom.
_STRUCTURE_OR_RATER = re.compile(
    r"tumou?rs?|lesions?|whole|wt|wmh|gtv|tissues?|ground|true|manual|reference|ref|final|binary"
    r"|o?edema|necro(sis|tic)|(non)?enhancing|non|core|cavity|resection|et|ed|tc|ncr|netc?|snfh"
    r"|csf|[gw]m|gr[ae]y|white|matter|ödem|nekrose|tumeur|n[eé]crose"
    r"|(expert|rater|reader|observer)\w?|tr|ts|train|test"
)
_NO_TRUTH = re.compile(
    r"(?i)deface|(brain|head|skull|bet|icv)[\W_]*(parenchyma[\W_]*)?(mask|seg)|mask[\W_]*brain"
    r"|(?<![a-z])(auto(mated|matic)?|pred(ict(ed|ions?))?|probseg)(?![a-z])"
)


@dataclass(frozen=True)
class NameWords:
    """A name's words in lower case, without those for its contrast or for a truth.

    Attributes
    ----------
    lead, tail : tuple of str
        Those that may name a patient, before and after the word for the contrast or truth.
    visit : tuple of str
    technique : frozenset of str
        Those on how the image was acquired or processed.
    spelt : tuple of (str, str)
        All of these as they were written, each with the gap before it.

    Examples
    --------
    >>> words = words_in("P-7_visit2_ax_T1_gd_bias")
    >>> words.lead, words.visit, sorted(words.technique)
    (('p', '7'), ('visit2',), ['ax', 'bias', 'gd'])
    """

    lead: tuple[str, ...]
    visit: tuple[str, ...]
    tail: tuple[str, ...]
    technique: frozenset[str]
    spelt: tuple[tuple[str, str], ...]

    @property
    def patient(self) -> tuple[str, ...]:
        return self.lead + self.tail

    @property
    def key(self) -> tuple[str, ...]:
        """Equal for the files of one patient and visit, wherever the contrast stands in each."""
        return self.patient + self.visit


@lru_cache(maxsize=4096)
def _is_contrast_or_truth(word: str) -> bool:
    return bool(contrast_from_name(AROUND_INJECTION.sub("", word))) or is_truth_name(word)


def _prefix_and_suffix(word: str) -> tuple[str, str]:
    """What is joined to the word for a contrast or truth, as in ``P7flair`` and ``mask7``."""
    if (numbered := re.fullmatch(r"(.*[^\W\d_]{3})(\d+)", word)) and _is_contrast_or_truth(
        numbered[1]
    ):
        return _prefix_and_suffix(numbered[1])[0], numbered[2]
    cuts = (cut for cut in range(len(word) - 1, 0, -1) if _is_contrast_or_truth(word[cut:]))
    before = word[: next(cuts, 0)]
    if _is_contrast_or_truth(before):
        return _prefix_and_suffix(before)
    # A letter or two belong to the contrast, as in CT1 and FSPGR.
    return before if len(before) > 2 or any(map(str.isdigit, before)) else "", ""


def words_in(name: str, *, roles: bool = True) -> NameWords:
    """Classify the words of a file's stem. Unless `roles`, none is read as a contrast or truth."""
    contrast = contrast_from_name(name) if roles else None
    roles = bool(contrast) or (roles and is_truth_name(name))
    if contrast and not contrast_from_name(AROUND_INJECTION.sub("", name)):
        name = AROUND_INJECTION.sub(f"_{contrast}", name)
    lead: list[str] = []
    tail: list[str] = []
    visit, technique, spelt, side = [], set(), [], lead

    def place(gap: str, word: str) -> None:
        lower = word.casefold()
        if side is tail and contrast in ("t1", "t1ce") and lower in ("pre", "post"):
            technique.add(lower)
        elif _IS_VISIT.fullmatch(lower):
            # The series of one day differ in their time.
            plain = re.sub(r"[\W_]", "", lower)
            visit.append(plain[:8] if plain.isdigit() else plain)
        # Siemens appends its acceleration, as in t2_tse_tra_p2.
        elif _TECHNIQUE.fullmatch(lower) or (technique and word in ("p2", "p3") and side is tail):
            technique.add(lower)
        elif word:
            side.append(lower)
        if word:
            spelt.append((gap, word))

    for gap, word in _WORD.findall(name):
        if roles and "-" not in word and _is_contrast_or_truth(word):
            before, after = _prefix_and_suffix(word)
            place(gap, before)
            side = tail
            place("_", after)
        else:
            place(gap, word)
    return NameWords(tuple(lead), tuple(visit), tuple(tail), frozenset(technique), tuple(spelt))


def words_of_truth(name: str) -> NameWords:
    """As `words_in`, but also without the words on what was outlined and by whom."""
    words = words_in(name)
    lead, tail = (
        tuple(word for word in side if not _STRUCTURE_OR_RATER.fullmatch(word))
        for side in (words.lead, words.tail)
    )
    return NameWords(lead, words.visit, tail, words.technique, words.spelt)


def names_no_truth(name: str) -> bool:
    """Whether labels are named as those of the brain or the face, or as a program's output."""
    return bool(_NO_TRUTH.search(name))


def is_visit_folder(name: str) -> bool:
    """Whether a folder's whole name is that of a visit, as ``T3``, ``ses-2`` and ``baseline``."""
    return bool(_VISIT_FOLDER.fullmatch(name))


def is_other_image(name: str) -> bool:
    """Whether a name that states no contrast is that of a map made beside the contrasts."""
    return names_another_kind(name) or bool(re.search(r"(?i)[\W_](asl|fa|r?cb[fv]|ph)$", name))


def subject_and_visit(name: str) -> tuple[str, str]:
    """A name in two, each as it was written.

    Examples
    --------
    >>> subject_and_visit("P-7_follow-up")
    ('P-7', 'follow-up')
    """
    found = _WORD.findall(name)
    visits = [word for _, word in found if _IS_VISIT.fullmatch(word.casefold())]
    if not visits:
        return name, ""
    rest = "".join(gap + word for gap, word in found if word not in visits)
    return rest.strip("_-. "), "_".join(visits)
