"""The SNOMED CT codes by which DICOM and 3D Slicer say what a segment is (PS3.16 CID 7150)."""

from napari_brainseg.core.evaluate.label_names import part_named

Concept = tuple[str, str]  # code and meaning

BRAIN: Concept = ("12738006", "Brain")
_TISSUE = ("85756007", "Tissue")
_ABNORMAL = ("49755003", "Morphologically Abnormal Structure")
_ANATOMY = ("91723000", "Anatomical Structure")
_CODES = {
    "necrotic": (_ABNORMAL, ("6574001", "Necrosis")),
    "oedema": (_ABNORMAL, ("79654002", "Edema")),
    "enhancing": (_ABNORMAL, ("108369006", "Neoplasm")),
    "tumour": (_ABNORMAL, ("108369006", "Neoplasm")),
    "lesions": (_ABNORMAL, ("52988006", "Lesion")),
    "csf": (_ANATOMY, ("65216001", "Cerebrospinal fluid")),
    "grey": (_ANATOMY, ("389081007", "Gray matter")),
    "white": (_ANATOMY, ("389080008", "White matter")),
    "brain": (_ANATOMY, BRAIN),
}


def coded(name: str) -> tuple[Concept, Concept]:
    """The category and type of a segment with this name."""
    part = part_named(name)
    # A core that does not enhance may be solid tumour.
    if part == "necrotic" and "enhancing" in name.lower():
        part = "tumour"
    return _CODES.get(part or "", (_TISSUE, _TISSUE))


def is_abnormal(name: str) -> bool:
    return coded(name)[0] == _ABNORMAL
