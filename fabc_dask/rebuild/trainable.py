"""A U-Net in PyTorch, and its weights as bytes."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fabc_dask.errors import FabcError
from fabc_dask.networks.layout import HIDDEN_STEP, ZERO, Convolution, Layout
from fabc_dask.networks.unet import PARTS, UNet, layer_arrays

CEILING = 255 * HIDDEN_STEP
RESUMED_LENGTH = 1.2


class Trainable(nn.Module):
    def __init__(self, layout: Layout, seed: int) -> None:
        super().__init__()
        torch.manual_seed(seed)
        self.layout = layout
        # Kernels are matrices, one row an output, because Muon takes nothing else.
        self.kernels, self.norms = nn.ParameterDict(), nn.ModuleDict()
        for layer in layout.layers():
            taps = layer.size**2 * layer.inputs
            self.kernels[layer.name] = nn.Parameter(torch.randn(layer.outputs, taps) / taps**0.5)
            if layer.name != "head":
                self.norms[layer.name] = nn.BatchNorm2d(layer.outputs, momentum=0.01)
        self.bias = nn.Parameter(torch.zeros(4 * layout.outputs))

    def kernel(self, layer: Convolution) -> Tensor:
        return self.kernels[layer.name].view(layer.outputs, layer.size, layer.size, -1).permute(0, 3, 1, 2)

    def convolve(self, planes: Tensor, layer: Convolution) -> Tensor:
        kernel = self.kernel(layer).to(planes.dtype)
        planes = functional.conv2d(planes, kernel, None, layer.stride, layer.padding)
        if layer.name == "head":
            return planes
        return functional.hardtanh(self.norms[layer.name](planes), 0, CEILING)

    def merge(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return functional.hardtanh(functional.interpolate(coarse, scale_factor=2) + fine, -1, CEILING)

    def forward(self, inputs: Tensor) -> Tensor:
        """(N, output, H, W) log-odds of (N, H, W, planes) bytes."""
        planes = (inputs.to(torch.bfloat16 if inputs.is_cuda else torch.float32) - ZERO) * HIDDEN_STEP
        head = self.layout.apply(planes.permute(0, 3, 1, 2), self)[1]
        return functional.pixel_shuffle(head.contiguous() + self.bias[:, None, None], 2)

    @torch.no_grad()
    def load(self, weights: Mapping[str, np.ndarray]) -> Self:
        """Compute what `weights` do. The normalisations, which must be new, only add the biases."""
        if (layout := UNet(weights).layout) != self.layout:
            raise FabcError(f"the weights to resume have the widths {layout.widths}, not the recipe's")
        for layer in self.layout.layers():
            kernel, step, bias = (torch.tensor(weights[f"{layer.name}.{part}"]) for part in PARTS)
            self.kernel(layer).copy_(kernel * step[:, None, None, None])
            self.get_parameter("bias" if layer.name == "head" else f"norms.{layer.name}.bias").copy_(bias)
        return self.eval()

    @torch.no_grad()
    def unfold(self, inputs: Tensor) -> None:
        """After `load`, get ready to learn: normalise by what each layer sees of `inputs`, and undo that."""

        def unfold(name: str, norm: Any, seen: tuple[Tensor]) -> None:
            variance, mean = torch.var_mean(seen[0].float(), (0, 2, 3))
            norm.weight.copy_((variance + norm.eps).sqrt())
            norm.bias += mean
            # A normalised kernel's length sets only how fast it learns.
            self.kernels[name].copy_(RESUMED_LENGTH * functional.normalize(self.kernels[name]))

        hooks = [norm.register_forward_pre_hook(partial(unfold, name)) for name, norm in self.norms.items()]
        self.train()(inputs)
        for hook in hooks:
            hook.remove()

    @torch.no_grad()
    def weights(self) -> dict[str, np.ndarray]:
        """What `networks.unet.UNet` runs: kernels rounded to 7 bits, with the normalisation folded in."""
        arrays: dict[str, np.ndarray] = {}
        for layer in self.layout.layers():
            kernel, bias = self.kernel(layer), self.bias.detach()
            if layer.name != "head":
                norm = self.norms[layer.name]
                assert isinstance(norm, nn.BatchNorm2d)
                assert norm.running_mean is not None
                assert norm.running_var is not None
                gain = norm.weight / (norm.running_var + norm.eps).sqrt()
                kernel, bias = kernel * gain[:, None, None, None], norm.bias - norm.running_mean * gain
            arrays |= layer_arrays(layer.name, kernel.cpu().numpy(), bias.cpu().numpy())
        return arrays
