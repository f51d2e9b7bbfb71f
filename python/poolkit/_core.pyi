from collections.abc import Sequence
from typing import Any, Self, final, overload

from numpy.typing import NDArray

from poolkit._pooling import Pooling

version: str

MAX: int
MIN: int
AVERAGE: int
SUM: int
LP: int
SIZE_SAME: int
SIZE_SAME_LOWER: int
SIZE_STATED: int
SIZE_ADAPTIVE: int
SIZE_WHOLE: int
SIZE_WHOLE_DROPPED: int
DIVISOR_REAL: int
DIVISOR_FIXED: int
NAN_SKIP: int
NAN_GAP: int
EMPTY_ZERO: int
INTEGER_HALF_AWAY: int
INTEGER_HALF_EVEN: int
INDEX_PLANE: int
INDEX_SAMPLE: int
INDEX_TENSOR: int

class Error(ValueError): ...

@final
class Plan:
    """Strides count elements. Arrays are addresses, with 0 for NULL, and go unchecked.

    `threads` is 0 for the library's default. `executor` is 0 for the library's own, or the address
    of a function like PyTorch's `torch_parallel_for`.
    """

    def __new__(
        cls,
        layer_text: str | Pooling,
        dtype: str,
        shape: Sequence[int],
        strides: Sequence[int] | None,
        output_strides: Sequence[int] | None = None,
    ) -> Self: ...
    @property
    def output_shape(self) -> tuple[int, ...]: ...
    @property
    def output_strides(self) -> tuple[int, ...]: ...
    @property
    def output_dtype(self) -> str: ...
    @property
    def saved_bytes(self) -> int: ...
    @property
    def backward_reads_x(self) -> bool: ...
    @property
    def kernel(self) -> str: ...
    def forward(self, x: int, y: int, threads: int, executor: int, /) -> None: ...
    def forward_indices(
        self, x: int, y: int, indices: int, threads: int, executor: int, /
    ) -> None: ...
    def forward_saving(
        self, x: int, y: int, saved: int, threads: int, executor: int, /
    ) -> None: ...
    def backward(
        self, x: int, saved: int, dy: int, dx: int, threads: int, executor: int, /
    ) -> None: ...
    def unpool(self, y: int, indices: int, x: int, /) -> None: ...

class Layer:
    def __new__(cls, text: str) -> Self: ...
    @overload
    def __call__(self, x: NDArray[Any], out: NDArray[Any] | None = None) -> NDArray[Any]: ...
    @overload
    def __call__(self, x: object, out: NDArray[Any] | None = None) -> Any: ...
    def __hash__(self) -> int: ...
    @property
    def name(self) -> str: ...
    @property
    def text(self) -> str: ...
    def _add_shortcut(
        self, plan: Plan, x: NDArray[Any], y: NDArray[Any], is_out: bool, /
    ) -> None: ...
    def _report(
        self, shape: Sequence[int], subject: Layer | bytes | None, /
    ) -> tuple[str, str]: ...
    def _pooling_fields(
        self, dtype: str, shape: Sequence[int], /
    ) -> tuple[dict[str, Any], list[dict[str, int]]]: ...

def address(array: NDArray[Any], /) -> int: ...
def get_threads() -> int: ...
def set_threads(count: int, /) -> None: ...
def pooling_output(
    pooling: Pooling, dtype: str, shape: Sequence[int], /
) -> tuple[str, tuple[int, ...]]: ...
def relabel_bfloat16(capsule: object, /) -> bool: ...
