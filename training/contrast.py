"""Fit the network that tells contrasts apart. It needs PyTorch.

    python -m training.contrast CASE...

A case is a folder of images named for their contrast, such as ``flair.nii.gz`` or ``t1ce.png``.
``--hold-out 0/3`` leaves out a third of the cases, and scores them in place of saving the weights.
"""

import argparse
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage as ndi
from torch import nn

import napari_brainseg as bs
from napari_brainseg.api.preparation import prepare
from napari_brainseg.core.anatomy import appearance
from napari_brainseg.core.anatomy.appearance import CLASSES, STRIDES, SliceSample
from napari_brainseg.core.anatomy.brain import brain_of
from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.head import CONTRASTS, Head
from napari_brainseg.core.phantom.head import generate_head

WIDTHS, SIDES = (16, 24, 32, 32, 48), (3, 3, 3, 3, 1)
BAGS, SLICES_IN_A_BAG, SIDE, CROP = 14_000, 2, 104, 72
STEPS, BATCH = 5000, 24
SHARES = {"flair": 0.28, "t2": 0.17, "t1ce": 0.2, "t1": 0.2, "pd": 0.09, "no brain": 0.06}


class Example(NamedTuple):
    contrast: str
    stack: Image
    brain: Mask


def examples_of(head: Head, brain: Mask) -> Iterator[Example]:
    """Each contrast in each plane that is sharp enough."""
    planes = [axis for axis in range(3) if max(np.delete((*head.spacing, 9)[:3], axis)) < 2.3]
    for axis in planes:
        slices = SliceSample.through(brain, head.spacing, 12, axis)
        inside = slices.of(brain) > 0.5
        yield from with_pd({name: slices.of(image) for name, image in head.images.items()}, inside)


def with_pd(stacks: dict[str, Image], brain: Mask) -> Iterator[Example]:
    """Real PDs are scarce. Between a T2 and a FLAIR, fluid is as bright as tissue, as on a PD."""
    yield from (Example(name, stack, brain) for name, stack in stacks.items())
    if "t2" in stacks and "flair" in stacks and "pd" not in stacks:
        t2, flair = (stacks[name] / np.median(stacks[name][brain]) for name in ("t2", "flair"))
        yield Example("pd", 0.4 * t2 + 0.6 * flair, brain)


def generated() -> Iterator[Example]:
    for seed, spacing in enumerate([1.5, 2, (1, 1, 5), 3]):
        made = generate_head(spacing=spacing, contrasts=CONTRASTS, rng=seed)
        slices = SliceSample.through(made.brain, made.spacing, 12)
        brain = slices.of(made.brain) > 0.5
        yield from (Example(name, slices.of(each), brain) for name, each in made.images.items())


def drawn(rng: np.random.Generator) -> Example:
    """Rings and discs of even brightness, as test phantoms have."""
    rows, columns = np.indices((SIDE, SIDE)) - SIDE / 2
    radius = np.hypot(rows * rng.uniform(0.8, 1.2), columns) / rng.uniform(25, 50)
    ripple = rng.choice([0, 0.05]) * np.sin(rng.integers(4, 16) * np.arctan2(rows, columns))
    image = rng.uniform(0.2, 1, 5)[np.digitize(radius + ripple, np.sort(rng.uniform(0, 1, 4)))]
    for row, column, size in rng.uniform((-25, -25, 2), (25, 25, 18), (rng.integers(5), 3)):
        image[np.hypot(rows - row, columns - column) < size] = rng.uniform(0.1, 1.5)
    image = ndi.gaussian_filter(image, rng.uniform(0.3, 1.5))
    stack = image + rng.normal(0, rng.uniform(0.002, 0.05), (2, SIDE, SIDE))
    return Example("no brain", stack.astype(np.float32), np.stack([radius < 1] * 2))


def varied(example: Example, rng: np.random.Generator) -> Image | None:
    """The network's input for two of the slices, as another scanner might have shown them."""
    picked = rng.integers(len(example.stack), size=SLICES_IN_A_BAG)
    stack, brain = example.stack[picked], example.brain[picked]
    if not brain.any():
        return None
    stack = stack / np.median(stack[brain])
    if rng.random() < 0.4:
        zoom = (1, *rng.uniform(0.8, 1.2, 2))
        stack, brain = ndi.zoom(stack, zoom, order=1), ndi.zoom(brain, zoom, order=0)
    if rng.random() < 0.3:
        stack = ndi.gaussian_filter(stack, (0, *rng.uniform(0, 1, 2)))
    if rng.random() < 0.4:
        stack = stack + rng.normal(0, rng.uniform(0, 0.06), stack.shape)
    if rng.random() < 0.4:
        stack = stack * np.exp(ndi.zoom(rng.normal(0, 0.15, (4, 4)), np.divide(stack.shape[1:], 4)))
    if rng.random() < 0.25:
        stack = stack + rng.uniform(0, 0.3) * np.roll(
            stack, rng.integers(8, 60), rng.integers(1, 3)
        )
    if rng.random() < 0.3:
        stack = np.abs(stack) ** rng.uniform(0.6, 1.6)
    if rng.random() < 0.15:
        stack = np.minimum(stack, np.percentile(stack[brain], rng.uniform(96, 100)))
    if rng.random() < 0.4:
        brain = ndi.gaussian_filter(brain.astype(np.float32), (0, 3, 3)) > rng.uniform(0.1, 0.9)
    given = appearance.network_input(stack.astype(np.float32), brain)
    if given is None:
        return None
    short = np.maximum(CROP - np.array(given.shape[1:3]), 0)
    return np.pad(given, [(0, 0), (0, short[0]), (0, short[1]), (0, 0)]).astype(np.float16)


def bags_of(examples: Sequence[Example], rng: np.random.Generator) -> list[tuple[int, Image]]:
    pools = {name: [each for each in examples if each.contrast == name] for name in CONTRASTS}
    bags = []
    for name in rng.choice(list(SHARES), BAGS, p=list(SHARES.values())):
        example = pools[name][rng.integers(len(pools[name]))] if name in pools else drawn(rng)
        if (given := varied(example, rng)) is not None:
            bags.append((CLASSES.index(name), given))
    return bags


def cropped(given: Image, rng: np.random.Generator) -> Image:
    top, left = rng.integers(np.array(given.shape[1:3]) - CROP + 1)
    crop = np.rot90(given[:, top : top + CROP, left : left + CROP], rng.integers(4), (1, 2))
    return crop[:, :: rng.choice([1, -1])]


def fit(examples: Sequence[Example], steps: int = STEPS) -> list[Image]:
    """The layers, as `appearance.logits_of` takes them."""
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    bags = bags_of([*examples, *generated()], rng)
    blocks = [
        nn.Sequential(
            nn.Conv2d(before, width, side, stride, side // 2, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(),
        )
        for before, width, side, stride in zip((2, *WIDTHS), WIDTHS, SIDES, STRIDES, strict=False)
    ]
    body = nn.Sequential(*blocks).to(memory_format=torch.channels_last)
    last = nn.Linear(WIDTHS[-1], len(CLASSES))
    optimiser = torch.optim.AdamW([*body.parameters(), *last.parameters()], weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, total_steps=steps)
    step = int(np.prod(STRIDES))
    for _ in range(steps):
        batch = [bags[at] for at in rng.integers(len(bags), size=BATCH)]
        given = torch.from_numpy(np.concatenate([cropped(bag, rng) for _, bag in batch])).float()
        given = given.permute(0, 3, 1, 2)
        weights = given[:, 1:, ::step, ::step]
        sums, counts = (
            each.sum((2, 3)).reshape(BATCH, SLICES_IN_A_BAG, -1).sum(1)
            for each in (body(given) * weights, weights)
        )
        truth = torch.tensor([label for label, _ in batch])
        loss = nn.functional.cross_entropy(last(sums / counts.clamp(min=1)), truth)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    layers = []
    for convolution, normalising, _ in body.eval():
        fused = nn.utils.fuse_conv_bn_eval(convolution, normalising)
        layers += [fused.weight.permute(2, 3, 1, 0), fused.bias]
    return [each.detach().numpy() for each in (*layers, last.weight.T, last.bias)]


def heads_in(cases: Iterable[Path]) -> Iterator[Head]:
    for case in cases:
        files = {name: file for name in CONTRASTS for file in case.glob(f"{name}.*")}
        yield prepare(bs.read(**files)).head


def refit(cases: Iterable[Path], path: Path | None) -> list[Image]:
    """Fit the layers to the cases, and save them if there is a `path`."""
    torch.set_num_threads(1)
    layers = fit([each for head in heads_in(cases) for each in examples_of(head, brain_of(head))])
    if path is not None:
        save(layers, path)
    return layers


def save(layers: list[Image], path: Path) -> None:
    np.savez_compressed(path, *(each.astype(np.float16) for each in layers))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--hold-out", default="1/1", metavar="K/N")
    arguments = parser.parse_args()
    fold, folds = map(int, arguments.hold_out.split("/"))
    held = [case for case in arguments.cases if zlib.crc32(case.name.encode()) % folds == fold]
    seen = [case for case in arguments.cases if case not in held]
    layers = refit(seen, None if held else appearance.WEIGHTS)
    for case, head in zip(held, heads_in(held), strict=True):
        slices = SliceSample.through(brain_of(head), head.spacing)
        for name, image in head.images.items():
            given = appearance.network_input(slices.of(image), slices.of(brain_of(head)) > 0.5)
            looks = None if given is None else CLASSES[appearance.logits_of(given, layers).argmax()]
            print(case.name, name, looks)


if __name__ == "__main__":
    main()
