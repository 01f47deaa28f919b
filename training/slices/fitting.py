"""The loop that fits the slice network, with checkpoints."""

from collections.abc import Sequence
from pathlib import Path

import torch
from rich.progress import track
from torch import Tensor
from torch.nn import functional

from training.slices.batches import Batches
from training.slices.network import SliceNetwork
from training.slices.pictures import Picture

STEPS = 5_000
_RATE, _WARM_UP, _DECAYING_SHARE = 1e-3, 150, 0.4
_CHECKPOINT_STEPS = 250
_FEWEST_PIXELS = 6  # A crop that holds fewer of a tumour's pixels shows none.


def fit(pictures: Sequence[Picture], checkpoint: Path, steps: int = STEPS) -> SliceNetwork:
    """Fit the network, going on from the `checkpoint` if there is one."""
    torch.manual_seed(0)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    # A processor that only emulates bfloat16 is many times slower in it.
    halves = device.type == "cuda" or torch.cpu.get_capabilities().get("avx512_bf16", False)
    network = SliceNetwork().to(device, memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    done, batches = 0, Batches(pictures)
    if checkpoint.exists():
        done, weights, moments = torch.load(checkpoint, device)
        network.load_state_dict(weights)
        optimiser.load_state_dict(moments)
    else:
        network.load_encoder()
    for step in track(range(done, steps), "Fitting the slice network"):
        share = min(1, (step + 1) / _WARM_UP, (1 - step / steps) / _DECAYING_SHARE)
        optimiser.param_groups[0]["lr"] = _RATE * share
        inputs, truths, has_parts = (each.to(device) for each in batches[step])
        with torch.autocast(device.type, torch.bfloat16, enabled=halves):
            maps, verdicts = network(inputs.contiguous(memory_format=torch.channels_last))
        optimiser.zero_grad()
        _loss(maps.float(), verdicts.float(), truths, has_parts).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.step()
        if (step + 1) % _CHECKPOINT_STEPS == 0 or step + 1 == steps:
            partial = checkpoint.with_suffix(".part")
            torch.save((step + 1, network.state_dict(), optimiser.state_dict()), partial)
            partial.replace(checkpoint)
    return network.cpu().eval()


def _loss(maps: Tensor, verdicts: Tensor, truths: Tensor, has_parts: Tensor) -> Tensor:
    """Cross-entropy and soft Dice of each map that has a truth, and the verdict's cross-entropy."""
    truths = functional.avg_pool2d(truths, 2)
    sizes, found = truths.sum((2, 3)), maps.sigmoid()
    present = (4 * sizes > _FEWEST_PIXELS).float()
    entropy = functional.binary_cross_entropy_with_logits(maps, truths, reduction="none")
    dice = 2 * (found * truths).sum((2, 3)) / (found.sum((2, 3)) + sizes + 1)
    weights = torch.stack([torch.ones_like(has_parts), has_parts], 1)
    outline = (weights * (3 * entropy.mean((2, 3)) + present * (1 - dice))).sum() / len(maps)
    return outline + 0.2 * functional.binary_cross_entropy_with_logits(verdicts, present[:, 0])
