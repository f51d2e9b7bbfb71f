"""The output shapes of Keras's layers, for configs that do not record them."""

import re
from typing import Any

from poolkit._scan import shapes
from poolkit._scan.shapes import Shape, Sizes

_KEEPS_SHAPE = re.compile(
    r".*(Normalization|Dropout([123]D)?|Noise|ReLU|Relu6?|Sigmoid|Silu|Gelu|Softmax|Tanh)|ELU"
    r"|Activation|ActivityRegularization|Identity|Masking|Rescaling|Cast|Negative|Abs(olute)?"
    r"|Square|Sqrt|Clip|OnesLike|Random(Flip|Rotation|Zoom|Translation|Contrast|Brightness)"
    r"|(MultiHead|Additive)?Attention"
)
_BROADCASTS = {"Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum", "Power"}
_BROADCASTS |= {"Divide", "TrueDivide"}
CONVOLUTION = re.compile(r"(Separable|Depthwise)?Conv(?:olution)?[123]D(Transpose)?")


def channel_axis(config: dict[str, Any]) -> int:
    return 1 if config.get("data_format") == "channels_first" else -1


def per_axis(value: Any, count: int) -> list[Any]:
    return list(value) * (count // len(value)) if isinstance(value, list) else [value] * count


def border_pairs(kind: str, value: Any, config: dict[str, Any]) -> list[list[int]]:
    """(before, after) for every axis of the input of a ZeroPadding or Cropping layer."""
    count = int(kind[-2])
    if count == 1 and isinstance(value, list) and len(value) == 2:
        value = [value]
    pairs = [[0, 0], *(per_axis(pair, 2) for pair in per_axis(value, count))]
    pairs.insert(channel_axis(config) % (count + 2), [0, 0])
    return pairs


def output_shape(kind: str, config: dict[str, Any], inputs: list[Shape]) -> Shape:
    """None if the layer is not known here."""
    shape = inputs[0]
    if shape is None or _KEEPS_SHAPE.fullmatch(kind):
        return shape
    if kind in _BROADCASTS:
        return shapes.broadcast(inputs)
    if kind == "Concatenate":
        return shapes.concatenated(inputs, config.get("axis", -1))
    if match := CONVOLUTION.fullmatch(kind):
        return _convolved(shape, config, match[1] == "Depthwise", bool(match[2]))
    axes = shapes.spatial_axes(len(shape), channel_axis(config)) if shape else []
    if kind.startswith("Cropping"):
        pairs = border_pairs(kind, config["cropping"], config)
        return shapes.padded(shape, [[-before, -after] for before, after in pairs])
    if kind.startswith("UpSampling"):
        factors = zip(axes, per_axis(config["size"], len(axes)), strict=True)
        return shapes.replaced(shape, axes, [shapes.count((shape[a], n)) for a, n in factors])
    if kind in ("Resizing", "CenterCrop", "RandomCrop"):
        return shapes.replaced(shape, axes, [config["height"], config["width"]])
    if kind == "Dense":
        return (*shape[:-1], config["units"])
    if kind == "Embedding":
        return (*shape, config["output_dim"])
    if kind == "Flatten":
        return (shape[0], shapes.count(shape[1:]))
    if kind == "Reshape" and "target_shape" in config:
        return (shape[0], *shapes.reshaped(shape[1:], config["target_shape"]))
    if kind in ("LSTM", "GRU", "SimpleRNN"):
        return (*shape[: 2 if config.get("return_sequences") else 1], config["units"])
    if kind == "Bidirectional":
        inner = output_shape(config["layer"]["class_name"], config["layer"]["config"], inputs)
        is_joined = config.get("merge_mode", "concat") == "concat"
        return shapes.concatenated([inner] * (2 if is_joined else 1), -1)
    return None


def _convolved(shape: Sizes, config: dict[str, Any], depthwise: bool, transposed: bool) -> Shape:
    channel, count = channel_axis(config), len(shape) - 2
    window, stride, dilation = (
        per_axis(config.get(key) or 1, count) for key in ("kernel_size", "strides", "dilation_rate")
    )
    padding, channels = config.get("padding", "valid").lower(), config.get("filters")
    if padding not in ("valid", "same", "causal"):
        raise ValueError(f"a convolution has the padding {padding!r}")
    is_valid = padding == "valid"
    if depthwise:
        channels = shapes.count((shape[channel], config.get("depth_multiplier") or 1))
    if not transposed:
        pad = "valid" if is_valid else "same"
        return shapes.convolved(
            shape, channel, channels, window=window, stride=stride, dilation=dilation, pad=pad
        )
    if config.get("output_padding") is not None:
        return None
    axes, sizes = shapes.spatial_axes(len(shape), channel), []
    for axis, k, s, d in zip(axes, window, stride, dilation, strict=True):
        size = shape[axis]
        sizes.append(size and size * s + (max((k - 1) * d + 1 - s, 0) if is_valid else 0))
    return shapes.replaced(shape, [*axes, channel], [*sizes, channels])
