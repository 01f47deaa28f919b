"""A cohort's map, with its files, layers and picture."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from napari_brainseg.api.to_template import template_grid, template_scan
from napari_brainseg.cohort.maps.voxels import ALPHA, significant
from napari_brainseg.core.arrays import Image
from napari_brainseg.files.names import stem
from napari_brainseg.files.tables import write_table
from napari_brainseg.files.writing import check_output, write_images
from napari_brainseg.layers.adding import LayerData, add, image_layer

ENDINGS = (".nii.gz", ".nii")


def files_beside(path: Path) -> dict[str, Path]:
    """Where a comparison's further files go, for a map that is saved as `path`."""
    name = stem(path)
    endings = dict.fromkeys(("z", "p", "groups"), path.name.removeprefix(name))
    endings["clusters"] = ".csv"
    return {part: path.with_name(f"{name}_{part}{end}") for part, end in endings.items()}


@dataclass(frozen=True, eq=False, repr=False)
class LesionMap:
    """What `lesion_map` returns. Its arrays lie on the 1 mm ICBM152 grid.

    Attributes
    ----------
    title : str
    share : (197, 233, 189) ndarray
        The share of the subjects with a lesion at each voxel, from 0 to 1.
    cases : DataFrame
        One row per case. `status` is "mapped", "left out" or "failed", with its `cause`.
    summary : tuple of str
        What was counted and found, in sentences.
    notes : tuple of str
        What was left out, or should be checked.
    z, p : ndarray, optional
        With ``by``, each voxel's statistic, and its p-value corrected for all the voxels. They are
        0 and 1 where nothing was tested.
    group_shares : mapping of str to ndarray
        If ``by`` has groups, each one's `share`.
    clusters : DataFrame, optional
        With ``by``, the connected pieces in which p is 0.05 or less.
    paths : tuple of Path
        The cohort's own files, which `save` never replaces.
    """

    title: str
    share: Image
    cases: pd.DataFrame
    summary: tuple[str, ...]
    notes: tuple[str, ...]
    paths: tuple[Path, ...]
    z: Image | None = None
    p: Image | None = None
    group_shares: Mapping[str, Image] = field(default_factory=dict)
    clusters: pd.DataFrame | None = None

    def writers(self, path: Path) -> dict[Path, Callable[..., None]]:
        """Each file that `save` writes, with the function that writes it."""
        images, beside = {path: {"share": self.share}}, files_beside(path)
        if self.z is not None and self.p is not None:
            images |= {beside["z"]: {"z": self.z}, beside["p"]: {"p": self.p}}
        if self.group_shares:
            images[beside["groups"]] = {f"group {n}": x for n, x in self.group_shares.items()}
        write = partial(write_images, grid=template_grid(), inputs=self.paths)
        files = {file: partial(write, images=each) for file, each in images.items()}
        if self.clusters is not None:
            files[beside["clusters"]] = partial(write_table, self.clusters, inputs=self.paths)
        return dict(files)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the `share` as NIfTI.

        A comparison also writes ``_z``, ``_p``, ``_groups`` and ``_clusters.csv`` beside it.
        """
        check_output(path, overwrite=overwrite, inputs=self.paths, endings=ENDINGS)
        writers = self.writers(Path(path).expanduser())
        for file in writers:
            check_output(file, overwrite=overwrite, inputs=self.paths)
        for file, write in writers.items():
            write(file, overwrite=overwrite)

    def layers(self) -> list[LayerData]:
        """The template, the share and any significant z, from the bottom up."""
        grid = template_grid()
        layers = [image_layer(template_scan().images["t1"], grid, "ICBM152")]
        layers[0] = layers[0].with_keywords(opacity=0.5)
        shown = {f"{self.title}: share": (self.share, "inferno")}
        if (kept := self._significant) is not None:
            shown[f"{self.title}: z above 0"] = kept.clip(0), "green"
            shown[f"{self.title}: z below 0, negated"] = (-kept).clip(0), "cyan"
        for name, (image, colours) in shown.items():
            if image is self.share or image.any():
                style = {"colormap": colours, "contrast_limits": (0, float(image.max()) or 1)}
                layer = image_layer(image, grid, name)
                layers.append(layer.with_keywords(blending="additive", **style))
        return layers

    def add_to(self, viewer: Any) -> list[Any]:
        """Add the `layers` to a napari viewer, and return them."""
        return [add(viewer, layer) for layer in self.layers()]

    def picture(self) -> bytes:
        """A PNG of the shares and any significant z, over axial slices of the template."""
        return self._png

    @property
    def _significant(self) -> Image | None:
        if self.z is None or self.p is None:
            return None
        return kept if (kept := significant(self.z, self.p)).any() else None

    @cached_property
    def _png(self) -> bytes:
        from napari_brainseg.render.maps import MapRow, map_png

        shares = {f"{self.title}: all subjects": self.share}
        shares |= {f"Group {name}": each for name, each in self.group_shares.items()}
        limits = 0, max(float(each.max()) for each in shares.values()) or 1
        rows = [MapRow(name, x, "plasma", limits, "Share") for name, x in shares.items()]
        if (kept := self._significant) is not None:
            most = float(abs(kept).max())
            rows.append(MapRow(f"Corrected p ≤ {ALPHA}", kept, "bwr", (-most, most), "z"))
        return map_png(template_scan().images["t1"], template_grid(), rows)

    def _repr_png_(self) -> bytes:
        return self.picture()

    def __repr__(self) -> str:
        return f"<LesionMap: {self.summary[0]}>"
