"""The part of a tumour, tissue or the like that a label's name stands for."""

import re
import unicodedata
from functools import lru_cache

BACKGROUND, CAVITY = "background", "cavity"
IGNORE = "ignore"  # nnU-Net's name for the voxels that nobody judged

# Names are compared in lower case and without accents. Beside English they hold German, French,
# Spanish, Portuguese, Italian, Dutch, Russian, Chinese, Japanese and Korean.
_OEDEMA = r"[oœ]?edem[ae]?|œdeme|odem|oedeem|отек|水肿|水腫|浮腫|부종"
_NECROSIS = r"ne[ck]ro\w*|некроз|坏死|壊死|壞死|괴사"
_ENHANCING = (
    r"enhanc\w*|(kontrastmittel|km )?(anreicher|aufnahme|aufnehmend)\w*|rehauss\w*"
    r"|prise de contraste|realce|aankleur\w*|强化|增强|造影|조영"
)
_TUMOUR = r"tumou?r|tumeur|tumore|опухоль|肿瘤|腫瘍|腫瘤|종양"
_LESION = r"lesion(s|es|en|e|i)?|lasion(en)?|lesao|lesoes|laesies?|病灶|病変|병변"
_CAVITY = r"cavit(y|e|a)|cavidade?|(resektions)?hohle|resectieholte|полость|术腔"
_NOT = r"(non?|not|un|nicht|sans|sin|sem) ?(contrast )?"

# Each part's usual names, and the words that mark it within a longer name. The first that fits
# counts. A usual name also tells the labels' kind; a word is only read once that is known.
_NAMES = {
    BACKGROUND: (r"background|none|empty|unused|clear|ignore|0", r"$^"),
    CAVITY: (rf"((resection|surgical) )?({_CAVITY})( de resec\w+)?|rc", rf"({_CAVITY})$"),
    "oedema": (
        rf"(peritumou?ral )?({_OEDEMA})|ed|snfh",
        rf"{_OEDEMA}|snfh|flair|peritum|infiltrat|^rest of .*(whole|\bwt\b)",
    ),
    "necrotic": (
        rf"({_NECROSIS}|{_NOT}({_ENHANCING}))( .*)?|ncr|netc?|ncr net|(tumou?r )?core|tc",
        rf"(\b{_NOT}|[非无未不無비])({_ENHANCING})|{_NECROSIS}|^rest of .*(core|\btc\b)",
    ),
    "enhancing": (rf"((gd|contrast) )?({_ENHANCING})( tumou?r| core)?|et", _ENHANCING),
    "tumour": (
        rf"(whole )?({_TUMOUR})( \d+)?|whole|wt|gtv ?\w*",
        rf"{_TUMOUR}|glio|mening|metasta|{_LESION}|\bgtv",
    ),
    "csf": (r"csf|cerebrospinal fluid|liquor|lcr|脑脊液", r"csf|fluid|ventric|liquor"),
    "grey": (
        r"gr[ae]y( matter)?|gm|graue substanz|(substance|sustancia) grise?|灰质|灰白質",
        r"gr[ae]y|cortex|cortical|basal",
    ),
    "white": (
        r"white( matter)?|wm|weisse substanz|substance blanche|sustancia blanca|白质|白質",
        r"white",
    ),
    "lesions": (_LESION, rf"{_LESION}|wmh|hyperint|plaque"),
    "brain": (r"brain", r"$^"),
}
# What a data set labels beside the parts of a kind.
_BESIDE = {"csf": r"skull|scalp|bone", "lesions": r"other"}
# What follows a name, in brackets, where the name alone would not say what the label counts as.
COUNTS_AS = {
    "necrotic": "non-enhancing core",
    "oedema": "oedema",
    "enhancing": "enhancing",
    "tumour": "tumour",
    CAVITY: "resection cavity",
    "lesions": "lesion",
    "csf": "CSF",
    "grey": "grey matter",
    "white": "white matter",
    "brain": "brain",
    BACKGROUND: "separate",
}


def split_name(name: str) -> tuple[str, str | None]:
    """A name without any brackets from `COUNTS_AS`, and the part that those state."""
    for part, words in COUNTS_AS.items():
        if name.endswith(brackets := f" ({words})"):
            return name.removesuffix(brackets), part
    return name, None


def _plain(text: str) -> str:
    apart = unicodedata.normalize("NFKD", text.casefold())
    bare = unicodedata.normalize("NFC", "".join(c for c in apart if not unicodedata.combining(c)))
    words = re.findall(r"[^\W_]+", bare)
    return " ".join(word for word in words if word not in ("mask", "seg", "label", "roi"))


@lru_cache(4096)  # The editor asks at every redraw.
def part_named(name: str) -> str | None:
    """The part whose usual name this is.

    Examples
    --------
    >>> [part_named(name) for name in ("Ödem", "tumor_mask", "Resection cavity", "Segment_1")]
    ['oedema', 'tumour', 'cavity', None]
    """
    if stated := split_name(name)[1]:
        return stated
    # "label 0" is what stands for no name, and not for the background.
    said = _plain(name) if name.strip() == "0" or not _plain(name).isdigit() else ""
    return next((part for part, (usual, _) in _NAMES.items() if re.fullmatch(usual, said)), None)


def part_among(name: str, parts: set[str]) -> str | None:
    """The one of these `parts` that a name refers to, or `BACKGROUND` for what lies beside them."""
    if (usual := part_named(name)) in {*parts, BACKGROUND}:
        return usual
    said = _plain(name)
    if any(re.search(words, said) for part, words in _BESIDE.items() if part in parts):
        return BACKGROUND
    marked = (part for part, (_, words) in _NAMES.items() if re.search(words, said))
    return next((part for part in marked if part in parts), None)
