import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy.signal import correlate

from fabc_dask.networks.layout import HIDDEN_STEP, OUTPUT_STEP, ZERO, Layout
from fabc_dask.networks.unet import UNet, layer_arrays

LAYOUT = Layout(4, (16, 16, 32), 2)
PLANES = np.random.default_rng(0).integers(0, 256, (96, 112, 4), np.uint8)


@pytest.fixture(scope="module")
def network():
    rng, weights = np.random.default_rng(1), {}
    for layer in LAYOUT.layers():
        kernel = rng.normal(0, 1, (layer.outputs, layer.inputs, layer.size, layer.size))
        weights |= layer_arrays(layer.name, kernel / kernel[0].size ** 0.5, rng.normal(0, 0.3, layer.outputs))
    return UNet(weights)


class Plainly:
    """The layers in floating point, with nothing rounded but the kernels."""

    def __init__(self, weights):
        self.weights = weights

    def convolve(self, planes, layer):
        kernel, step, bias = (self.weights[f"{layer.name}.{part}"] for part in ("kernel", "step", "bias"))
        padded = np.pad(planes, [(0, 0), (layer.padding,) * 2, (layer.padding,) * 2])
        sums = np.array([correlate(padded, one.astype(float), "valid")[0] for one in kernel])
        result = sums[:, :: layer.stride, :: layer.stride] * step[:, None, None] + bias[:, None, None]
        return result if layer.name == "head" else result.clip(0, 255 * HIDDEN_STEP)

    def merge(self, coarse, fine):
        return (coarse.repeat(2, axis=1).repeat(2, axis=2) + fine).clip(0, 255 * HIDDEN_STEP)


def test_the_integer_network_computes_its_formula(network):
    planes = PLANES[:32, :40]
    last, head = LAYOUT.apply(
        (planes.transpose(2, 0, 1) - float(ZERO)) * HIDDEN_STEP, Plainly(network.weights)
    )
    expected = head.reshape(2, 2, 2, 16, 20).transpose(0, 3, 1, 4, 2).reshape(2, 32, 40)
    log_odds, found_last = network.with_last_layer(planes)
    assert expected.std() > 4 * OUTPUT_STEP
    assert np.abs(log_odds - expected).max() < 1.2 * OUTPUT_STEP
    assert np.abs(found_last * HIDDEN_STEP - last).max() < 3 * HIDDEN_STEP
    assert np.array_equal(network(planes), log_odds)


def test_a_tile_with_its_halo_gives_exactly_what_the_whole_does(network):
    halo, stride = LAYOUT.halo, LAYOUT.stride
    tile = network(PLANES[stride : 3 * stride + 2 * halo, 2 * stride : 3 * stride + 2 * halo])
    whole = network(PLANES)[:, stride + halo : 3 * stride + halo, 2 * stride + halo : 3 * stride + halo]
    assert np.array_equal(tile[:, halo:-halo, halo:-halo], whole)


def test_any_size_goes_in_and_comes_out(network):
    log_odds, last = network.with_last_layer(PLANES[:13, :1])
    assert (log_odds.shape, last.shape) == ((2, 13, 1), (16, 7, 1))


def test_mixing_the_weights_mixes_the_outputs(network):
    first, second = network(PLANES)
    (mixed,) = network.mixed([[0.25, 0.75]], 1)(PLANES)
    assert np.abs(mixed - (0.25 * first + 0.75 * second + 1)).max() < 2 * OUTPUT_STEP


def test_a_network_that_has_run_can_be_sent_to_a_worker(network):
    before = network(PLANES)
    assert np.array_equal(pickle.loads(pickle.dumps(network))(PLANES), before)


@pytest.mark.parametrize(
    "damage",
    [
        lambda weights: weights.pop("up0.bias"),
        lambda weights: weights.update({"encode1.kernel": weights["encode1.kernel"][:, 1:]}),
        lambda weights: weights.update({"head.step": weights["head.step"] * np.nan}),
        dict.clear,
    ],
)
def test_weights_that_do_not_fit_together_are_refused(network, damage):
    damage(weights := dict(network.weights))
    with pytest.raises(ValueError, match="weights"):
        UNet(weights)


def test_telemetry_is_off_before_the_runtime_is_imported():
    program = """
import os, sys
def watch(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        os._exit(0 if os.environ.get("ORT_DISABLE_TELEMETRY") == "1" else 3)
sys.addaudithook(watch)
from fabc_dask.networks.graph import Graph
graph = Graph("float32", [1])
graph.compile(graph.add("Relu", graph.input))
sys.exit(4)
"""
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.run([sys.executable, "-c", program], env=environment).returncode == 0
