"""A small U-Net whose encoder is the first three stages of ResNet-18 (He et al. 2016)."""

import io
from pathlib import Path

import numpy as np
import onnx
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

ENCODER = "timm/resnet18.a1_in1k"  # Apache-2.0


def _convolution(before: int, after: int, side: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(before, after, side, stride, side // 2, bias=False)


def _layer(before: int, after: int, side: int = 3) -> nn.Sequential:
    return nn.Sequential(_convolution(before, after, side), nn.BatchNorm2d(after), nn.ReLU(True))


class Residual(nn.Module):
    """ResNet's basic block, under the names that the pretrained weights have."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.conv1, self.bn1 = _convolution(before, after, 3, stride), nn.BatchNorm2d(after)
        self.conv2, self.bn2 = _convolution(after, after), nn.BatchNorm2d(after)
        shortcut = _convolution(before, after, 1, stride), nn.BatchNorm2d(after)
        self.downsample = nn.Sequential(*shortcut if stride > 1 else ())

    def forward(self, given: Tensor) -> Tensor:
        inner = self.bn1(self.conv1(given)).relu_()
        return (self.bn2(self.conv2(inner)) + self.downsample(given)).relu_()


class SliceNetwork(nn.Module):
    """From (n, 3, S, S) pictures to (n, 2, S/2, S/2) maps and (n,) verdicts, both in log odds.

    The input holds the image from 0 to 1, pixels marked as tumour, and pixels marked as not. The
    maps are of the tumour and of its enhancing part. The verdict is whether there is a tumour.
    """

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = _convolution(3, 64, 7, 2), nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(Residual(64, 64), Residual(64, 64))
        self.layer2 = nn.Sequential(Residual(64, 128), Residual(128, 128))
        self.layer3 = nn.Sequential(Residual(128, 256), Residual(256, 256))
        self.context = nn.Sequential(nn.Linear(512, 128), nn.ReLU())
        self.context_to_maps, self.verdict = nn.Linear(128, 256), nn.Linear(129, 1)
        self.narrow = nn.ModuleList([_layer(256, 128, 1), _layer(64, 64, 1), _layer(32, 16, 1)])
        self.merge = nn.ModuleList([_layer(128, 64), _layer(64, 32), _layer(16, 16)])
        self.stem_skip, self.maps = _convolution(64, 16, 1), nn.Conv2d(16, 2, 1)
        nn.init.constant_(self.maps.bias, -4)  # Few pixels are tumour.

    def load_encoder(self) -> None:
        """Start from ImageNet's weights. A grey image stands for all three colours."""
        weights = load_file(hf_hub_download(ENCODER, "model.safetensors"))
        grey = weights["conv1.weight"].sum(1, keepdim=True)
        marks = 0.5 * weights["conv1.weight"][:, ::2]
        self.load_state_dict(weights | {"conv1.weight": torch.cat([grey, marks], 1)}, strict=False)

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        offset = pictures.new_tensor([1.2, 0, 0])[:, None, None]
        half = self.bn1(self.conv1(4 * pictures - offset)).relu_()
        quarter = self.layer1(functional.max_pool2d(half, 3, 2, 1))
        eighth = self.layer2(quarter)
        deepest = self.layer3(eighth)
        context = self.context(torch.cat([deepest.mean((2, 3)), deepest.amax((2, 3))], 1))
        signal = deepest + self.context_to_maps(context)[..., None, None]
        skips = eighth, quarter, self.stem_skip(half)
        for narrow, merge, skip in zip(self.narrow, self.merge, skips, strict=True):
            signal = merge(functional.interpolate(narrow(signal), scale_factor=2) + skip)
        maps = self.maps(signal)
        peak = maps[:, 0].amax((1, 2))[:, None].detach()
        return maps, self.verdict(torch.cat([context, peak / 4], 1))[:, 0]


def export(network: SliceNetwork, side: int, path: Path) -> None:
    """Write ONNX. The weights are stored in 16 bits to halve the file, and run in 32."""
    names = {"input_names": ["pictures"], "output_names": ["maps", "verdicts"]}
    batched = {name: {0: "n"} for name in ("pictures", "maps", "verdicts")}
    example, file = torch.zeros(1, 3, side, side), io.BytesIO()
    torch.onnx.export(network.eval(), (example,), file, dynamic_axes=batched, dynamo=False, **names)
    model = onnx.load_from_string(file.getvalue())
    for weights in model.graph.initializer:
        name, values = weights.name, onnx.numpy_helper.to_array(weights)
        weights.CopyFrom(onnx.numpy_helper.from_array(values.astype(np.float16), f"{name} stored"))
        cast = onnx.helper.make_node("Cast", [weights.name], [name], to=onnx.TensorProto.FLOAT)
        model.graph.node.insert(0, cast)
    onnx.save(model, path)
