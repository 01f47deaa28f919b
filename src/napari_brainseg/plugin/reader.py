"""The reader and the sample."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_brainseg.files import formats

if TYPE_CHECKING:
    from napari_brainseg.api.scan import Scan
    from napari_brainseg.core.grid import Grid
    from napari_brainseg.files.legend import Legend
    from napari_brainseg.layers.adding import LayerData

_FEW_LABELS = 7


def get_reader(path: str | Sequence[str]) -> Callable[[Any], list[Any]] | None:
    """napari's hook: a function that reads `path`, if this package can."""
    first = Path(path if isinstance(path, str) else path[0])
    if first.is_dir():
        known = any(map(formats.is_image_path, formats.files_in(first, nested=False)))
        return _read if known or formats.holds_dicom(first) else None
    return _read if formats.ending_of(first) or formats.is_dicom(first) else None


def _read(path: str | Sequence[str]) -> list[Any]:
    from napari import current_viewer
    from napari.utils.notifications import show_warning

    viewer = current_viewer()
    if isinstance(path, str) and viewer and _is_open_as_sibling(Path(path), viewer.layers):
        return [(None,)]
    layers = layers_in([path] if isinstance(path, str) else path)
    for note in notes_of(layers):
        show_warning(note)
    return [tuple(layer) for layer in layers]


def _is_open_as_sibling(path: Path, layers: Sequence[Any]) -> bool:
    """Each file of a DICOM series opens all of it, so dropping them all must open it once."""
    file = str(path.resolve())
    return formats.is_dicom(path) and any(
        file in layer.metadata.get("paths", ()) and layer.metadata.get("opened", file) != file
        for layer in layers
    )


def layers_in(paths: Sequence[str | PathLike[str]]) -> "list[LayerData]":
    """A layer for each image, series or volume in `paths`, with labels and FLAIR on top."""
    from napari_brainseg.files.scans.sources import are_dicom_files

    groups = [paths] if are_dicom_files(paths) else [[path] for path in paths]
    layers = [layer for group in groups for layer in _layers_of(group)]
    return sorted(layers, key=_height)


def _height(layer: "LayerData") -> tuple[bool, int]:
    from napari_brainseg.core.head import CONTRASTS
    from napari_brainseg.files.names import contrast_from_name

    contrast = contrast_from_name(layer.keywords["name"])
    return layer.kind == "labels", -(*CONTRASTS, None).index(contrast)


def notes_of(layers: "Sequence[LayerData]") -> list[str]:
    """What was assumed or found amiss in reading, each said once."""
    notes = (note for layer in layers for note in layer.keywords["metadata"].get("notes", ()))
    return list(dict.fromkeys(notes))


def _layers_of(group: Sequence[str | PathLike[str]]) -> "list[LayerData]":
    from napari_brainseg.files.scans.assembling import read_all
    from napari_brainseg.plugin.scripts import with_origin

    path = Path(group[0]).expanduser().resolve()
    if (labels := _labels_in(path)) is not None:
        layers = [labels]
    else:
        scans = read_all(group if len(group) > 1 else group[0])
        layers = [layer for scan in reversed(scans) for layer in _layers_of_scan(scan)]
    for layer in layers:
        layer.keywords["metadata"] |= {"opened": str(path), "one of several": len(layers) > 1}
    if len(layers) == len(group) == 1:
        return [with_origin(layers[0], path)]
    # Of several layers, a script can name the file of each that has one to itself.
    files = [layer.keywords["metadata"].get("paths", []) for layer in layers]
    return [
        with_origin(layer, Path(own[0])) if len(own) == files.count(own) == 1 else layer
        for layer, own in zip(layers, files, strict=True)
    ]


def _layers_of_scan(scan: "Scan") -> "list[LayerData]":
    """A patient's folder or study may hold outlines beside the scans."""
    from napari_brainseg.api.scan import scan_layers
    from napari_brainseg.files.labels import whole_numbers

    if len(scan.paths) == 1 and (named := _labels_in(scan.paths[0])) is not None:
        return [named]
    if scan.legend is None:
        return scan_layers(scan)
    (labels,) = scan.images.values()
    file = scan.paths[0] if len(scan.paths) == 1 else None
    layer = _labels_layer(whole_numbers(labels, scan.name), scan.grid, scan.name, scan.legend, file)
    layer.keywords["metadata"]["notes"] = list(scan.notes)
    if len(scan.paths) > 1 and formats.is_dicom(scan.paths[0]):  # No file of a series is replaced.
        layer.keywords["metadata"]["paths"] = list(map(str, scan.paths))
    return [layer]


def _labels_in(path: Path) -> "LayerData | None":
    """A file as labels, if its name says so and its values agree."""
    from napari_brainseg.core.errors import InputError
    from napari_brainseg.files.labels import could_be_labels
    from napari_brainseg.files.names import is_truth_name, stem
    from napari_brainseg.files.scans.labels import open_labels

    if formats.outline_format(path) == "rtstruct":
        return mask_in(path)
    if not is_truth_name(path.name):
        return None
    try:
        labels, grid, legend = open_labels(path)
    except InputError:
        return None  # Read as an image, it either opens or gives its own message.
    known = legend.names or could_be_labels(labels)
    return _labels_layer(labels, grid, stem(path), legend, file=path) if known else None


def mask_in(path: str | PathLike[str]) -> "LayerData":
    """A file as labels, whatever its name."""
    from napari_brainseg.core.errors import InputError
    from napari_brainseg.files.labels import could_be_labels
    from napari_brainseg.files.names import stem
    from napari_brainseg.files.scans.labels import open_labels

    labels, grid, legend = open_labels(path)
    if not (legend.names or could_be_labels(labels)):
        raise InputError(f"{path} looks like a scan, and not like labels. Open it in Segment.")
    layer = _labels_layer(labels, grid, stem(path), legend, file=Path(path).resolve())
    layer.keywords["metadata"]["opened"] = str(Path(path).resolve())
    return layer


def _labels_layer(
    labels: Any, grid: "Grid", name: str, legend: "Legend", file: Path | None = None
) -> "LayerData":
    from napari_brainseg.layers.adding import labels_layer, with_colours, with_legend
    from napari_brainseg.render.colours import label_colours

    if not legend.names:
        layer = labels_layer(labels, grid, name, file=file)
        # napari's own first colours are hard to tell apart, and to see on a bright scan.
        few = labels.min() >= 0 and labels.max() <= _FEW_LABELS
        return with_colours(layer, label_colours(None, range(1, _FEW_LABELS + 1))) if few else layer
    layer = labels_layer(labels, grid, name, file=file, **asdict(legend))
    return with_legend(layer, legend.names, legend.colours)


def sample_layers(spacing: float = 1.0) -> list[Any]:
    """napari's hook: a generated head in four contrasts, and its tumour's truth, hidden."""
    from napari_brainseg.api.result import result_layer
    from napari_brainseg.api.sample import sample
    from napari_brainseg.api.scan import scan_layers
    from napari_brainseg.api.scripts import Code
    from napari_brainseg.plugin.scripts import with_origin

    scan, truth = sample(spacing=spacing)
    whole = Code(f"bs.sample(spacing={spacing!r}).scan")
    layers = scan_layers(scan)
    names = tuple(layer.keywords["name"] for layer in layers)
    images = [
        with_origin(layer, Code(f"bs.read({whole}, series={number})"), whole=whole, siblings=names)
        for number, layer in enumerate(layers, 1)
    ]
    hidden = result_layer(truth).with_keywords(name="sample truth", visible=False)
    return [tuple(layer) for layer in (*reversed(images), hidden)]
