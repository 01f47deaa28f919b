"""The list of visits, and which is in hand."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from napari.utils.events import EmitterGroup

from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.layers.adding import remove
from napari_brainseg.plugin.default_layers import (
    UNNAMED,
    guess_contrasts,
    is_scan,
    lies_beside,
    opened_from,
    plain_name,
    rename,
)
from napari_brainseg.plugin.outputs import OutputLayers
from napari_brainseg.plugin.workspace import grouping, places
from napari_brainseg.plugin.workspace.visit import Visit


class Workspace:
    """Sorts a viewer's layers into visits, and shows those of one visit at a time.

    Every visit keeps its own, ordinary layers. Showing or selecting one takes its visit in hand.

    Attributes
    ----------
    visits : list of Visit
        A patient's are together, the earliest first.
    in_hand : Visit, optional
    outlines : OutputLayers
        The automatic outlines, which Segment and Follow both update.
    cohort, batch : Path, optional
        The folder or sheet of the cases that were last listed, and the last batch's output.
    switching : bool
        True while one visit's layers are being hidden and another's shown.
    events : EmitterGroup
        ``leaving`` comes before another visit is taken in hand, and ``taken`` after. ``changed``
        follows any change in the visits, their names or their layers.
    """

    def __init__(self, viewer: Any) -> None:
        self.viewer = viewer
        self.visits: list[Visit] = []
        self.in_hand: Visit | None = None
        self.outlines = OutputLayers(viewer)
        self.cohort: Path | None = None
        self.batch: Path | None = None
        self.switching = False
        self.events = EmitterGroup(self, leaving=None, taken=None, changed=None)
        self._owners: dict[Any, Visit] = {}
        self._adding_to: Visit | None = None
        self._arrival: tuple[Visit, tuple[float, ...], tuple[float, ...]] | None = None

    @property
    def links(self) -> list[tuple[Any, Any]]:
        """The viewer's emitters, each with the method that the owner is to connect to it."""
        layers = self.viewer.layers
        return [
            (layers.events.inserted, self._on_insertion),
            (layers.events.removed, self._on_removal),
            (layers.events.reordered, self._on_reordering),
            (layers.events, self._on_layer),
            (layers.selection.events.active, self._on_selection),
        ]

    def catch_up(self) -> None:
        """Follow what happened to the layers while the `links` were not connected."""
        layers = list(self.viewer.layers)
        for layer in [each for each in self._owners if each not in layers]:
            self._release(layer)
        for layer in sorted(layers, key=lambda each: not is_scan(each)):
            if layer not in self._owners:
                self._adopt(layer)
        self._on_reordering()
        seen = [each for each in layers if each.visible and each in self._owners]
        if top := next(iter(seen[-1:] or [x for x in layers if x in self._owners][-1:]), None):
            self.take(self._owners[top], move=False)

    @property
    def layers(self) -> list[Any]:
        """Those of the visit in hand."""
        return list(self.in_hand.layers) if self.in_hand else []

    @property
    def kept_place(self) -> bool:
        """Whether the visit in hand was reached from the same place in another visit."""
        return self._arrival is not None

    def visit_of(self, layer: Any) -> Visit | None:
        return self._owners.get(layer)

    def visits_of(self, patient: str) -> list[Visit]:
        return [visit for visit in self.visits if visit.patient == patient]

    def list_visits(self, visits: Iterable[Visit]) -> None:
        """Add visits to the end of the list, in their order."""
        self.visits += visits
        self.events.changed()

    def unlist(self, visits: Sequence[Visit]) -> None:
        """Drop the listed visits that have no layers, since nothing will read them any more."""
        for visit in visits:
            visit.load, visit.loaded, visit.cohort, visit.status = None, True, "", ""
        self.close([visit for visit in visits if not visit.layers])

    @contextmanager
    def adding_to(self, visit: Visit) -> Iterator[None]:
        """Give this visit the layers that are added meanwhile, and leave the one in hand."""
        before, self._adding_to = self._adding_to, visit
        try:
            yield
        finally:
            self._adding_to = before

    def request(self, visit: Visit) -> None:
        """Take a visit in hand, once it is read."""
        if visit.loaded or visit.load is None:
            self.take(visit)
        else:
            visit.load(visit)

    def take(self, visit: Visit | None, *, move: bool = True) -> None:
        """Show one visit alone. Within a patient, the contrast and the place in the brain stay."""
        last, viewer = self.in_hand, self.viewer
        others = [x for x, owner in self._owners.items() if owner is not visit and x.visible]
        if visit is last and not others:
            return
        self.events.leaving()
        role = last.role if last else None
        point = tuple(viewer.dims.point[-3:])
        self.in_hand, self.switching, self._arrival = visit, True, None
        try:
            # Not in napari's `batched_update`, which ends with a full garbage collection.
            for layer in others:
                self._hide(layer)
            if last and last is not visit and places.is_volume(last):
                last.point = point
            if visit and visit is not last:
                self._show(visit, last if move else visit, role, point)
        finally:
            self.switching = False
        self.events.taken()
        self.events.changed()

    def _hide(self, layer: Any) -> None:
        self._owners[layer].hidden.append(layer)
        layer.visible = False

    def _show(
        self, visit: Visit, last: Visit | None, role: str | None, point: tuple[float, ...]
    ) -> None:
        again = last is not None and last.patient == visit.patient
        if last is visit:
            places.fit_sliders(self.viewer, visit)
        elif last and again and places.is_volume(last) and places.is_volume(visit):
            places.move_to(self.viewer, visit, places.same_place(point, last, visit))
            self._arrival = last, point, tuple(self.viewer.dims.point)
        else:
            places.show_whole(self.viewer, visit)
        shown, visit.hidden = visit.hidden, []
        if again and role in visit.images and any(x in shown for x in visit.images.values()):
            shown = [x for x in shown if x not in visit.images.values()] + [visit.images[role]]
        for layer in shown:
            layer.visible = True
        selection = self.viewer.layers.selection
        if visit.layers and selection.active not in visit.layers:
            selection.active = visit.edited or (shown or visit.layers)[-1]

    def place(self, visit: Visit, to_patient: Any) -> None:
        """Take a visit's registration. If it came after the last step, mend the place it led to."""
        visit.to_patient = to_patient
        if self._arrival and self.in_hand and visit in (self.in_hand, self._arrival[0]):
            last, point, reached = self._arrival
            if reached == tuple(self.viewer.dims.point) and last.lead and self.in_hand.lead:
                places.move_to(
                    self.viewer, self.in_hand, places.same_place(point, last, self.in_hand)
                )

    def choose_images(self, visit: Visit, images: Mapping[str, Any]) -> None:
        """Settle a visit's scan. An image of another visit moves to this one."""
        for layer in images.values():
            self._move(layer, visit)
        visit.images = {role: images[role] for role in (*CONTRASTS, UNNAMED) if role in images}
        visit.images |= images
        visit.chosen = bool(images)
        self._update(visit)
        self.events.changed()

    def join(self, visits: Sequence[Visit]) -> None:
        """Make some visits one patient's, in this order."""
        names = {visit.patient for visit in visits}
        if len(names) > 1:
            patient = grouping.shared_name(visits)
            if any(each not in visits for each in self.visits_of(patient)):
                patient = visits[0].patient
            for visit in visits:
                visit.name, visit.patient, visit.named = visit.label, patient, True
        self.arrange(visits)

    def arrange(self, visits: Sequence[Visit]) -> None:
        """Put some visits together in the list, in this order."""
        self._arrange(visits)
        self.events.changed()

    def describe(self, statuses: Mapping[Visit, str]) -> None:
        """Set what the list says of some visits."""
        for visit, status in statuses.items():
            visit.status = status
        if statuses:
            self.events.changed()

    def show_with(self, visit: Visit, layer: Any, *, instead_of: Any = None) -> None:
        """Have a layer in view whenever its visit is in hand."""
        if visit is not self.in_hand:
            visit.hidden = [each for each in visit.hidden if each not in (layer, instead_of)]
            self._hide(layer)

    def hand_over(self, layer: Any, visit: Visit) -> None:
        """Give a layer to another visit, which is about to put its own voxels in it."""
        self._disown(layer)
        self._own(layer, visit)

    def close(self, visits: Sequence[Visit]) -> None:
        """Take visits off the list, and their layers out of the viewer."""
        if self.in_hand and self.in_hand in visits:
            at = self.visits.index(self.in_hand)
            near = [*self.visits[at:], *reversed(self.visits[:at])]
            self.take(next((x for x in near if x.loaded and x not in visits), None))
        remove(self.viewer, [layer for visit in visits for layer in visit.layers])
        closed = set(visits)
        self.visits = [visit for visit in self.visits if visit not in closed]
        self._arrival = None
        self.events.changed()

    def _arrange(self, visits: Sequence[Visit]) -> None:
        at = min(map(self.visits.index, visits))
        rest = [visit for visit in self.visits if visit not in visits]
        self.visits = [*rest[:at], *visits, *rest[at:]]

    def _adopt(self, layer: Any) -> Visit | None:
        loaded = [visit for visit in reversed(self.visits) if visit.layers]
        loaded.sort(key=lambda visit: visit is not self.in_hand)
        visit = self._adding_to or grouping.visit_for(layer, loaded)
        if visit is None:
            if not (grouping.is_mask(layer) or hasattr(layer, "contrast_limits")):
                return None
            self.visits.append(visit := Visit())
        self._own(layer, visit)
        self._update(visit)
        if not self._adding_to and is_scan(layer):
            self._gather_masks(visit, layer)
        # napari tells a second "flair" from the first only by a number.
        if opened_from(layer) and re.search(r" \[\d+\]$", layer.name):
            rename(layer, f"{visit.label} {plain_name(layer)}")
        return visit

    def _gather_masks(self, visit: Visit, scan: Any) -> None:
        """A mask may be opened before its scan."""
        for mask, owner in list(self._owners.items()):
            if owner is visit or not grouping.is_mask(mask):
                continue
            strayed = lies_beside(mask, scan) and not (owner.lead and lies_beside(mask, owner.lead))
            if (strayed or not owner.lead) and grouping.visit_under(mask, [visit, owner]) is visit:
                self._move(mask, visit)

    def _move(self, layer: Any, visit: Visit) -> None:
        if (owner := self._owners.get(layer)) is visit:
            return
        shown = owner.shows(layer) if owner else layer.visible
        if owner is self.in_hand and owner and owner.layers == [layer]:
            self.in_hand = None
        self._release(layer)
        self._own(layer, visit)
        if visit is self.in_hand:
            layer.visible = shown
        elif shown and not layer.visible:
            visit.hidden.append(layer)

    def _own(self, layer: Any, visit: Visit) -> None:
        self._owners[layer] = visit
        visit.layers = [each for each in self.viewer.layers if self._owners.get(each) is visit]

    def _disown(self, layer: Any) -> Visit | None:
        if (visit := self._owners.pop(layer, None)) is None:
            return None
        visit.layers = [each for each in visit.layers if each != layer]
        visit.hidden = [each for each in visit.hidden if each != layer]
        visit.edited = None if visit.edited == layer else visit.edited
        if layer in visit.images.values():
            visit.images = {role: x for role, x in visit.images.items() if x != layer}
            visit.scans.clear()
        if visit.load and not visit.images:
            visit.loaded = False
        return visit

    def _release(self, layer: Any) -> None:
        if (visit := self._disown(layer)) is None:
            return
        self._update(visit)
        if not (visit.layers or visit.load):
            self.visits.remove(visit)
        if not visit.layers and visit is self.in_hand:
            self.take(next((each for each in reversed(self.visits) if each.images), None))

    def _update(self, visit: Visit) -> None:
        """Let a visit's scan and names follow its layers."""
        lead, visit.chosen = visit.lead, visit.chosen and bool(visit.images)
        if not visit.chosen:
            held = {layer: role for role, layer in visit.images.items()}
            scans = [each for each in visit.layers if not grouping.is_mask(each)]
            found = guess_contrasts(scans or visit.layers, held)
            visit.images = {role: found[role] for role in (*CONTRASTS, UNNAMED) if role in found}
        if lead is None or visit.lead is None:
            visit.to_patient = None
        if visit.named or not visit.layers:
            return
        patient, name = grouping.names_of(visit)
        taken = {each.name for each in self.visits_of(patient) if each is not visit}
        numbered = (f"{name} {number}".strip() for number in range(2, len(taken) + 3))
        name = next(each for each in (name, *numbered) if each not in taken)
        if (patient, name) != (visit.patient, visit.name):
            visit.patient, visit.name = patient, name
            self._arrange(grouping.in_order(self.visits_of(patient)))

    def _on_insertion(self, event: Any) -> None:
        layer = event.value
        if (visit := self._adopt(layer)) is None:
            return
        if self._adding_to and visit is not self.in_hand:
            if layer.visible:
                self._hide(layer)
        else:
            # napari itself fits a first layer into the view.
            self.take(visit, move=len(self._owners) > 1)
        if self.in_hand and len(self.in_hand.layers) < len(self._owners):
            places.fit_sliders(self.viewer, self.in_hand)
        self.events.changed()

    def _on_removal(self, event: Any) -> None:
        self._release(event.value)
        self.events.changed()

    def _on_reordering(self, event: Any = None) -> None:
        order = {layer: at for at, layer in enumerate(self.viewer.layers)}
        for visit in {*self._owners.values()}:
            visit.layers.sort(key=lambda layer: order.get(layer, -1))
        self.events.changed()

    def _on_layer(self, event: Any) -> None:
        if self.switching or event.type not in ("name", "visible"):
            return
        layer = event.sources[0]
        if (visit := self._owners.get(layer)) is None:
            return
        if event.type == "name":
            self._update(visit)
            self.events.changed()
        elif layer.visible and not self.viewer.canvas.grid.enabled:
            self._follow(visit)

    def _on_selection(self, event: Any) -> None:
        # Removing a layer makes napari select its neighbour, which may be another patient's.
        settled = len(self.viewer.layers) >= len(self._owners)
        if settled and event.value is not None and (visit := self._owners.get(event.value)):
            self._follow(visit)

    def _follow(self, visit: Visit) -> None:
        if visit is not self.in_hand and not (self.switching or self._adding_to):
            self.request(visit)
