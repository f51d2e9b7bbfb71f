"""What is pooled and how."""

from dataclasses import dataclass

FLOATS = ("float32", "float64", "float16", "bfloat16")
INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "int64", "bool", "uint32", "uint64")
ROUNDINGS = ("half_away", "half_even", "truncate")


def sizes_text(sizes: tuple[int, ...]) -> str:
    return "x".join(map(str, sizes))


@dataclass(frozen=True)
class Axis:
    """One pooled axis. A window of 0 means adaptive bins of uneven size."""

    size: int
    outputs: int
    window: int = 0
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def overhang(self) -> int:
        """How far the last window reaches past the input; negative if it stops short."""
        span = self.dilation * (self.window - 1) + 1
        return (self.outputs - 1) * self.stride + span - self.before - self.size


@dataclass(frozen=True)
class Case:
    """A pooling layer, alike on each axis, and the channels-first shape of its input."""

    name: str
    op: str
    shape: tuple[int, ...]
    window: int = 0
    stride: int = 1
    pad: int = 0
    dilation: int = 1
    ceil: bool = False
    exclude_pad: bool = False
    bins: int = 0
    pad_after: int | None = None  # if it differs from `pad`
    dtype: str = "float32"
    rounding: str = ""  # of an integer average, which otherwise gives floats
    gaps: str = ""  # "nan", or the nodata value
    mask: str = ""  # "cells", or "sequences": the same for all channels, and set up to a length
    min_count: int = 0
    clamp: tuple[float, float] | None = None
    order: float = 2  # of Lp
    ties: str = ""  # who gets the gradient, if not the first

    layout: str = ""  # if only one is timed
    mode: str = ""  # the same
    peer: str = ""  # the same; "-" for none
    text: str = ""  # the layer as its users write it, for a row-major array of `text_shape`
    text_shape: tuple[int, ...] = ()

    @property
    def dimensions(self) -> int:
        return len(self.shape) - 2

    @property
    def channels(self) -> int:
        return self.shape[1]

    @property
    def layouts(self) -> tuple[str, ...]:
        """With one channel, the two layouts are the same bytes."""
        if self.layout:
            return (self.layout,)
        return ("first",) if self.channels == 1 else ("first", "last")

    @property
    def counts_padding(self) -> bool:
        return self.op == "avg" and self.pad > 0 and not self.exclude_pad

    @property
    def is_extreme(self) -> bool:
        return self.op in ("max", "min")

    @property
    def is_float(self) -> bool:
        return self.dtype in FLOATS

    @property
    def has_gaps(self) -> bool:
        return bool(self.gaps or self.mask or self.min_count)

    @property
    def is_plain(self) -> bool:
        """Whether it has no gaps, clamp, rule for ties or uneven padding."""
        return not (self.has_gaps or self.clamp or self.ties) and self.pad_after is None

    @property
    def is_tiled(self) -> bool:
        """Whether its windows cover the input exactly, and each cell once."""
        return self.dilation == 1 and all(
            a.window == a.stride and not a.before and a.outputs * a.window == a.size
            for a in self.axes
        )

    @property
    def is_recent(self) -> bool:
        """Whether 0.1.0 lacks it."""
        return bool(
            self.op == "mode" or self.mask or self.min_count or self.dtype in ("uint32", "uint64")
        )

    @property
    def is_in_torch(self) -> bool:
        if self.op == "lp":
            return self.is_plain and self.dilation == 1 and not (self.pad or self.bins or self.ceil)
        return self.is_plain and (self.op == "max" or (self.op == "avg" and self.dilation == 1))

    @property
    def is_rounded(self) -> bool:
        return self.op == "avg" and not self.is_float and bool(self.rounding)

    @property
    def keeps_type(self) -> bool:
        return self.is_float or self.is_extreme or self.is_rounded or self.op == "mode"

    @property
    def output_dtype(self) -> str:
        if self.keeps_type:
            return self.dtype
        if self.op == "sum":
            return "int64"
        return "float64" if self.op == "avg" and self.dtype[-2:] in ("32", "64") else "float32"

    @property
    def kind(self) -> str:
        """The heading under which tables sum it up."""
        if self.op == "mode":
            return "Mode"
        if self.mask:
            return "Masks"
        if self.min_count:
            return "Least counts"
        if self.gaps:
            return "Gaps"
        if self.clamp:
            return "Clamps"
        if self.op == "lp":
            return "Lp"
        if self.mode == "indices":
            return "Indices"
        if self.is_float:
            return "Floats"
        return "Integer max and min" if self.is_extreme else "Integer averages and sums"

    @property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(self._axis(size) for size in self.shape[2:])

    def _axis(self, size: int) -> Axis:
        if self.bins:
            width = 0 if size % self.bins else size // self.bins
            return Axis(size, self.bins, window=width, stride=width)
        after = self.pad if self.pad_after is None else self.pad_after
        room = size + self.pad + after - self.dilation * (self.window - 1) - 1
        outputs = room // self.stride + 1
        if self.ceil and room % self.stride and outputs * self.stride < size + self.pad:
            outputs += 1
        return Axis(size, outputs, self.window, self.stride, self.dilation, self.pad, after)

    @property
    def layer(self) -> str:
        """poolkit's layer text."""
        if self.text:
            return self.text
        return self._torch_layer if self.is_float and self.is_in_torch else self._poolkit_layer

    @property
    def _torch_layer(self) -> str:
        kind = f"{'LP' if self.op == 'lp' else self.op.title()}Pool{self.dimensions}d"
        if self.bins:
            return f"torch.Adaptive{kind}({self.bins})"
        sizes = (self.window, self.stride)
        leading = (self.order, *sizes) if self.op == "lp" else (*sizes, self.pad)
        arguments = [f"{value:g}" for value in leading]
        if self.dilation > 1:
            arguments.append(f"dilation={self.dilation}")
        if self.ceil:
            arguments.append("ceil_mode=True")
        if self.exclude_pad:
            arguments.append("count_include_pad=False")
        return f"torch.{kind}({', '.join(arguments)})"

    @property
    def _poolkit_layer(self) -> str:
        count = self.dimensions
        pad = self.pad if self.pad_after is None else [[self.pad, self.pad_after]] * count
        windows = f"{[self.window] * count}, {self.stride}, {pad}"
        arguments = {
            f"output_size={[self.bins] * count}" if self.bins else windows: True,
            f"dilation={self.dilation}": self.dilation > 1,
            "rounding='ceil_inside'": self.ceil,
            "divisor='padded'": self.counts_padding,
            f"integer='{self.rounding}'": self.is_rounded,
            "nan='gap'" if self.gaps == "nan" else f"nodata={self.gaps}": self.gaps,
            f"min_count={self.min_count}": self.min_count,
            f"clamp={self.clamp}": self.clamp,
            f"p={self.order:g}": self.op == "lp",
            f"ties='{self.ties}'": self.ties,
        }
        return f"poolkit.{self.op}({', '.join(text for text, used in arguments.items() if used)})"

    @property
    def shape_text(self) -> str:
        return sizes_text(self.text_shape or self.shape)
