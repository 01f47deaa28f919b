"""From whatever the user opens to visits, and from a listed visit to its layers."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Layer

from napari_brainseg.api.scan import Scan, scan_layers
from napari_brainseg.cohort.cases import INDEX, Case
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.formats import is_picture
from napari_brainseg.files.names import SPELLING
from napari_brainseg.layers.adding import LayerData, add, refill, remove, warm_up
from napari_brainseg.layers.copying import checksum
from napari_brainseg.layers.reading import record_in
from napari_brainseg.plugin import reader
from napari_brainseg.plugin.default_layers import AID, UNNAMED, opened_from, plain_name, rename
from napari_brainseg.plugin.editing.contrasts import show_only
from napari_brainseg.plugin.workspace import places
from napari_brainseg.plugin.workspace.grouping import in_order, is_mask
from napari_brainseg.plugin.workspace.model import Workspace
from napari_brainseg.plugin.workspace.visit import Visit

_SHEETS = (".csv", ".tsv", ".xlsx")
# A folder with no more volumes than one visit may have is opened at once. Set by hand.
_MOST_FILES_AT_ONCE = 8
# The metadata key of a listed visit's layer: its checksum or its window, as it was read.
_AS_READ = "as read"


@dataclass
class Found:
    """What some paths hold.

    Attributes
    ----------
    layers : list of LayerData
        Those that were read, and are to be added now.
    visits : list of Visit
        A cohort's cases, which are not read yet.
    cohort, batch : Path, optional
        The folder or sheet of those cases, and the output folder of a batch.
    """

    layers: list[LayerData] = field(default_factory=list)
    visits: list[Visit] = field(default_factory=list)
    cohort: Path | None = None
    batch: Path | None = None
    notes: list[str] = field(default_factory=list)


def find(paths: Sequence[str | PathLike[str]]) -> Found:
    """Read scans, a patient or a few visits, and list the cases of anything larger."""
    found, files = Found(), []
    warm_up()
    for path in (Path(each).expanduser() for each in paths):
        if (path / INDEX).is_file():
            found.batch = path
        elif path.is_dir() or path.suffix.lower() in _SHEETS:
            _search(path, found)
        else:
            files.append(path)
    found.layers += reader.layers_in(files)
    found.notes += reader.notes_of(found.layers)
    return found


def _search(path: Path, found: Found) -> None:
    from napari_brainseg.cohort.layouts.folders import is_study
    from napari_brainseg.cohort.layouts.listing import list_tree
    from napari_brainseg.cohort.layouts.search import find_cases

    if path.is_dir():
        tree = list_tree(path, None, [])
        flat = not any(each.scans or each.dicom for each in list(tree.walk())[1:])
        slices = flat and len(tree.scans) > 1 and all(map(is_picture, tree.scans))
        if slices:
            with suppress(InputError):  # Pictures of several sizes are a cohort.
                found.layers += reader.layers_in([path])
                return
        elif is_study(tree) or (flat and not tree.dicom and len(tree.scans) <= _MOST_FILES_AT_ONCE):
            found.layers += reader.layers_in([path])
            return
    cohort = find_cases(path)
    if not cohort.cases:
        why = "".join(f" Left out: {what} ({why})." for what, why in cohort.left_out[:2])
        raise InputError(f"No scan was found in {path}.{why}")
    found.cohort = path
    found.visits += _visits_of(cohort.cases)


def _visits_of(cases: Sequence[Case]) -> list[Visit]:
    from napari_brainseg.api.visits.order import dates_in_columns

    visits = []
    for case, readings in zip(cases, dates_in_columns([x.columns for x in cases]), strict=True):
        days = {day.isoformat() for day in readings.values()}
        visit = Visit(case.patient, case.visit, case=case, loaded=False, named=True)
        visits.append(replace(visit, date=days.pop()) if len(days) == 1 else visit)
    first = {visit.patient: at for at, visit in reversed(list(enumerate(visits)))}
    visits.sort(key=lambda visit: first[visit.patient])
    return [x for _, own in groupby(visits, lambda x: x.patient) for x in in_order(list(own))]


def add_layers(workspace: Workspace, layers: Sequence[LayerData]) -> Iterator[None]:
    """Add layers one at a time. Beside other visits, their names then start with their own's."""
    added = []
    for layer in layers:
        added.append(add(workspace.viewer, layer))
        yield
    visits = {layer: visit for layer in added if (visit := workspace.visit_of(layer))}
    for layer, visit in visits.items():
        name = plain_name(layer)
        if len(workspace.visits) > 1 and not all(x in name for x in visit.label.split()):
            rename(layer, f"{visit.label} {name}")
    for visit in dict.fromkeys(visits.values()):
        if visit is workspace.in_hand:
            show_only(visit.lead, visit.images.values())
        else:
            unwanted = list(visit.images.values())[1:]
            visit.hidden = [each for each in visit.hidden if each not in unwanted]


def add_in_template(workspace: Workspace, title: str, layers: Sequence[LayerData]) -> None:
    """List layers in ICBM152's space, in place of any of that title that were not painted on."""

    def painted(layer: Any) -> bool:
        return is_mask(layer) and layer.metadata.get("checksum") != checksum(layer.data)

    earlier = [each for each in workspace.visits_of(title) if each.in_template]
    workspace.close([each for each in earlier if not any(map(painted, each.layers))])
    again = str(len(kept) + 1) if (kept := workspace.visits_of(title)) else ""
    workspace.list_visits([visit := Visit(title, again, named=True, in_template=True)])
    with workspace.adding_to(visit):
        added = [add(workspace.viewer, layer) for layer in layers]
    # Their roles let the editor page through the template and the patient's own image.
    images = [x for x in added if not is_mask(x) and x.blending != "additive"]
    workspace.choose_images(visit, dict(zip(("t1", UNNAMED), reversed(images), strict=False)))
    workspace.take(visit)


class VisitLayers(NamedTuple):
    """A listed visit's layers, which are made off the main thread."""

    images: dict[str, LayerData]
    labels: list[LayerData]

    @classmethod
    def of(cls, scan: Scan, name: str, labels: Sequence[LayerData]) -> "VisitLayers":
        warm_up()
        images = {}
        for role, layer in zip(scan.images, scan_layers(scan), strict=True):
            title = f"{name} {SPELLING.get(role, role)}".removesuffix(" image")
            known = layer.keywords["metadata"] | {_AS_READ: layer.keywords["contrast_limits"]}
            images[role] = layer.with_keywords(name=title, metadata=known)
        marked = [
            x.with_keywords(metadata=x.keywords["metadata"] | {_AS_READ: checksum(x.data)})
            for x in labels
        ]
        return cls(images, marked)


def read_visit(visit: Visit) -> VisitLayers:
    """A listed visit's scan, aligned as a batch would read it, and any truth."""
    from napari_brainseg.cohort.reading import read_case

    assert visit.case is not None
    if visit.case.problem:
        raise InputError(f"{visit.title}: {visit.case.problem}")
    scan, labels = read_case(visit.case, {}), []
    for path in visit.case.inputs.get("truth", ()):
        try:
            mask = reader.mask_in(path)
        except InputError as error:
            scan = replace(scan, notes=(*scan.notes, str(error)))
            continue
        name = mask.keywords["name"]
        said = all(word in name for word in visit.label.split())
        labels.append(mask if said else mask.with_keywords(name=f"{visit.label} {name}"))
    return VisitLayers.of(scan, visit.label, labels)


def is_untouched(visit: Visit) -> bool:
    """Whether a listed visit has just the layers that were read, which can be read again."""
    return all(
        _AS_READ in layer.metadata
        and (layer in visit.images.values() or layer.metadata[_AS_READ] == checksum(layer.data))
        for layer in visit.layers
    )


def as_read(visit: Visit) -> list[Any]:
    """The layers that `fill` gave a listed visit."""
    return [each for each in visit.layers if _AS_READ in each.metadata]


def made_from(visit: Visit) -> list[Any]:
    """The layers that a widget has made from a listed visit."""
    ours = (x for x in visit.layers if record_in(x.metadata) or AID in x.metadata)
    return [each for each in ours if _AS_READ not in each.metadata and not opened_from(each)]


def can_refill(donor: Visit | None, new: VisitLayers) -> bool:
    """Whether `fill` would need to add no layer."""
    return donor is not None and len(_reusable(donor, new)) == len(new.images) + len(new.labels)


def _reusable(donor: Visit, new: VisitLayers) -> dict[str | int, Any]:
    """A visit's layers that can take another's voxels: by contrast, and labels by their place."""
    own = as_read(donor)
    labels = (each for each in own if hasattr(each, "selected_label"))
    old: dict[Any, Any] = {role: x for role, x in donor.images.items() if x in own}
    old |= enumerate(labels)
    wanted: dict[Any, LayerData] = {**new.images, **dict(enumerate(new.labels))}
    return {key: x for key, x in old.items() if key in wanted and x.ndim == wanted[key].data.ndim}


def fill(
    workspace: Workspace,
    visit: Visit,
    new: VisitLayers,
    donor: Visit | None = None,
    *,
    role: str | None = None,
    move: bool = True,
) -> Iterator[None]:
    """Give a listed visit its layers, and take it in hand, showing the contrast of this `role`.

    It takes over a `donor`'s layers where it can, as napari is slow to add or remove one.
    """
    viewer = workspace.viewer
    role = role if role in new.images else next(iter(new.images))
    workspace.events.leaving()
    kept = _reusable(donor, new) if donor else {}
    stale = [x for each in {visit, donor} if each for x in as_read(each)]
    for layer in kept.values():
        workspace.hand_over(layer, visit)
    remove(viewer, [each for each in stale if each not in kept.values()])
    wanted: dict[Any, LayerData] = dict(reversed(new.images.items()))
    wanted |= enumerate(new.labels)
    with workspace.adding_to(visit):
        for key, layer in kept.items():
            _refill(layer, wanted[key])
    refilled = bool(kept)  # The last visit's layers then show this one already.
    for key in [key for key in wanted if key not in kept]:
        if refilled and workspace.in_hand is not visit:
            workspace.take(visit, move=False)
        yield
        shown = key == role or key not in new.images
        kept[key] = Layer.create(*wanted[key].with_keywords(visible=shown))
        under_labels = key in new.images and 0 in kept
        at = viewer.layers.index(kept[0]) if under_labels else len(viewer.layers)
        with workspace.adding_to(visit):
            viewer.layers.insert(at, kept[key])
    visit.loaded, visit.point, visit.to_patient = True, None, None
    visit.edited = kept.get(0)
    workspace.choose_images(visit, {key: kept[key] for key in new.images})
    if workspace.in_hand is not visit:
        visit.hidden = [kept[key] for key in wanted if key == role or key not in new.images]
        workspace.take(visit, move=move)
    elif move:
        places.show_whole(viewer, visit)
    show_only(kept[role], visit.images.values())
    if visit.edited:
        show_only(visit.edited, [visit.edited])
        viewer.layers.selection.active = visit.edited


def _refill(layer: Any, new: LayerData) -> None:
    """Scans have no common scale, so the user's window is kept relative to the usual one."""
    shares = None
    if new.kind == "image":
        black, white = layer.metadata[_AS_READ]
        shares = (np.array(layer.contrast_limits) - black) / (white - black)
    for key in layer.metadata.keys() - new.keywords["metadata"].keys() - {"grid"}:
        del layer.metadata[key]
    refill(layer, new)
    layer.name = new.keywords["name"]
    if shares is not None and not np.allclose(shares, (0, 1)):
        black, white = new.keywords["contrast_limits"]
        layer.contrast_limits = tuple(black + shares * (white - black))
