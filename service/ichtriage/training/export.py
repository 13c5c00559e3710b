"""From trained networks to the ONNX files that the service runs."""

import io
import logging
import tempfile
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnxruntime import quantization
from torch import Tensor, nn

from ichtriage.inference.cnn3d import SHAPE
from ichtriage.inference.kmc import PARTS, SIDE
from ichtriage.training.cnn3d.net import Cnn3dEnsemble
from ichtriage.training.kmc.fit import Network, shrink_matrix
from ichtriage.training.locator.net import LocatorNet, pooled_subtypes

# Smaller tensors, which include the scales of int8 weights, keep their precision.
MIN_HALVED = 4096


def _to_onnx(module: nn.Module, example: Tensor, *, any_size: bool = False) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        # The newer exporter writes the paths of the training machine into the file.
        torch.onnx.export(
            module.eval(),
            (example,),
            buffer,  # type: ignore[arg-type]
            input_names=["input"],
            dynamic_axes={"input": {0: "slabs", 2: "rows", 3: "columns"}} if any_size else None,
            opset_version=17,
            dynamo=False,
        )
    return buffer.getvalue()


class ServedLocator(nn.Module):
    def __init__(self, net: LocatorNet) -> None:
        super().__init__()
        self.net = net

    def forward(self, slabs: Tensor) -> tuple[Tensor, Tensor]:
        blood, subtypes = self.net(slabs)
        return blood, pooled_subtypes(blood, subtypes).sigmoid()


class _Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, batches: Iterable[NDArray[np.float32]]) -> None:
        self._batches = iter(batches)

    def get_next(self) -> dict[str, Any] | None:
        return next(({"input": batch} for batch in self._batches), None)


def float_onnx(net: LocatorNet) -> bytes:
    return _to_onnx(ServedLocator(net), torch.zeros(1, 3, 256, 256), any_size=True)


def _quantised(net: LocatorNet, quantise: Callable[..., None], **options: object) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        source.write_bytes(float_onnx(net))
        logging.disable(logging.WARNING)
        try:
            # Without VNNI, x86 sums pairs of products in 16 bits, which 7-bit weights fit.
            quantise(source, target, per_channel=True, reduce_range=True, **options)
        finally:
            logging.disable(logging.NOTSET)
        return target.read_bytes()


def int8_onnx(net: LocatorNet, calibration: Iterable[NDArray[np.float32]]) -> bytes:
    """A convolutional network, with its ranges measured on `calibration`."""
    return _quantised(
        net,
        quantization.quantize_static,
        calibration_data_reader=_Calibration(calibration),
        activation_type=quantization.QuantType.QUInt8,
        op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool", "Resize"],
        nodes_to_exclude=["/net/blood/Conv", "/net/subtypes/Conv", "/Add", "/Add_1"],
    )


def int8_matrices_onnx(net: LocatorNet) -> bytes:
    """A transformer, with its dense layers in int8. Its ranges are measured on each slab."""
    return _quantised(
        net,
        quantization.quantize_dynamic,
        op_types_to_quantize=["MatMul"],
        nodes_to_exclude=["/net/trunk/patches/Gemm_MatMul"],
    )


def matrices_in(served: bytes) -> dict[str, Tensor]:
    """The dense layers of `int8_matrices_onnx`, by their names in the network.

    Each weight is placed at random within the step that it was rounded to. Otherwise a small change
    to it would be rounded away again.
    """
    stored = {
        tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor))
        for tensor in onnx.load_from_string(served).graph.initializer
    }
    matrices = {}
    for name, steps in stored.items():
        if name.startswith("net.trunk.layers.") and name.endswith("_quantized"):
            name = name.removesuffix("_quantized")
            placed = (steps + torch.rand(steps.shape) - 0.5) * stored[f"{name}_scale"]
            matrices[name.removeprefix("net.").removesuffix("_Transposed")] = placed.T
    return matrices


def halved(served: bytes) -> bytes:
    """With its large weights stored in half precision. It still computes in full precision."""
    model = onnx.load_from_string(served)
    for tensor in model.graph.initializer:
        weights, name = onnx.numpy_helper.to_array(tensor), tensor.name
        if weights.dtype == np.float32 and weights.size >= MIN_HALVED:
            tensor.CopyFrom(
                onnx.numpy_helper.from_array(weights.astype(np.float16), f"{name}_half")
            )
            cast = onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, cast)
    return bytes(model.SerializeToString())


def cnn3d_onnx(ensemble: Cnn3dEnsemble) -> bytes:
    return _to_onnx(ensemble, torch.zeros(1, 1, *SHAPE))


class _ServedKmc(nn.Module):
    def __init__(self, networks: Sequence[Network]) -> None:
        super().__init__()
        self.networks = networks

    def forward(self, squares: Tensor) -> tuple[Tensor, Tensor]:
        detection, groups = [], []
        for network in self.networks:
            shrink = torch.as_tensor(shrink_matrix(network.structure.side))
            square = squares[int(network.structure.without_skull), PARTS.index(network.part)]
            values = (shrink @ square @ shrink.T).flatten() - torch.as_tensor(network.subtracted)
            for layer in network.mlp.layers:
                weights, bias = torch.tensor(layer[:, :-1]), torch.tensor(layer[:, -1])
                values = (weights @ values + bias).sigmoid()
            if network.task == "detection":
                detection.append((values[0] - values[1] + 1) / 2)
            else:
                groups.append(values)
        return torch.stack(detection), torch.stack(groups)


def kmc_onnx(networks: Sequence[Network]) -> bytes:
    return _to_onnx(_ServedKmc(networks), torch.zeros(2, len(PARTS), SIDE, SIDE))
