from collections.abc import Sequence
from typing import Any, Self, final, overload

from numpy.typing import NDArray

from poolkit._pooling import Pooling

version: str
HAS_CUDA: bool

MAX: int
MIN: int
AVERAGE: int
SUM: int
LP: int
MODE: int
SIZE_FLOOR: int
SIZE_CEIL: int
SIZE_CEIL_INSIDE: int
SIZE_ROUND: int
SIZE_SAME: int
SIZE_SAME_LOWER: int
SIZE_STATED: int
SIZE_ADAPTIVE: int
SIZE_WHOLE: int
SIZE_WHOLE_DROPPED: int
DIVISOR_REAL: int
DIVISOR_PADDED: int
DIVISOR_WINDOW: int
DIVISOR_FIXED: int
NAN_PROPAGATE: int
NAN_SKIP: int
NAN_GAP: int
TIES_FIRST: int
TIES_LAST: int
TIES_ALL: int
TIES_SHARED: int
INDEX_PLANE: int
INDEX_SAMPLE: int
INDEX_TENSOR: int
EMPTY_NATURAL: int
EMPTY_ZERO: int
EMPTY_REFUSE: int
EMPTY_SIGNED: int
INTEGER_TO_FLOAT32: int
INTEGER_REFUSE: int
INTEGER_TRUNCATE: int
INTEGER_HALF_AWAY: int
INTEGER_HALF_EVEN: int
INTEGER_TO_FLOAT: int
WHERE_NONE: int
WHERE_REAL: int
WHERE_GAP: int

class Error(ValueError): ...

@final
class Plan:
    """Strides count elements. Arrays are addresses, with 0 for NULL, and go unchecked.

    `threads` is 0 for the library's default. `executor` is 0 for the library's own, or the address
    of a function like PyTorch's `torch_parallel_for`.

    `gpu` is -1 for the CPU. On a GPU, a stream takes the place of `threads`, and the address of
    `forward_scratch_bytes` or, for `backward`, `scratch_bytes` takes that of `executor`.
    """

    def __new__(
        cls,
        layer_text: str | Pooling,
        dtype: str,
        shape: Sequence[int],
        strides: Sequence[int] | None,
        output_strides: Sequence[int] | None = None,
        gpu: int = -1,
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
    def scratch_bytes(self) -> int: ...
    @property
    def forward_scratch_bytes(self) -> int: ...
    @property
    def backward_reads_x(self) -> bool: ...
    @property
    def nodata_replacement(self) -> float | int: ...
    @property
    def kernel(self) -> str: ...
    def forward(self, x: int, y: int, threads: int, executor: int, mask: int = 0, /) -> None: ...
    def forward_indices(
        self, x: int, y: int, indices: int, threads: int, executor: int, mask: int = 0, /
    ) -> None: ...
    def forward_saving(
        self, x: int, y: int, saved: int, threads: int, executor: int, mask: int = 0, /
    ) -> None: ...
    def forward_saving_indices(
        self,
        x: int,
        y: int,
        saved: int,
        indices: int,
        threads: int,
        executor: int,
        mask: int = 0,
        /,
    ) -> None: ...
    def backward(
        self, x: int, saved: int, dy: int, dx: int, threads: int, executor: int, mask: int = 0, /
    ) -> None: ...
    def unpool(self, y: int, indices: int, x: int, /) -> None: ...

class Layer:
    def __new__(cls, text: str) -> Self: ...
    @overload
    def __call__(
        self, x: NDArray[Any], out: NDArray[Any] | None = None, *, where: object = None
    ) -> NDArray[Any]: ...
    @overload
    def __call__(self, x: object, out: object = None, *, where: object = None) -> Any: ...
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
def pooling_axes(pooling: Pooling, shape: Sequence[int], /) -> list[dict[str, int]]: ...
def pooling_output(
    pooling: Pooling, dtype: str, shape: Sequence[int], /
) -> tuple[str, tuple[int, ...]]: ...
def relabel_bfloat16(capsule: object, /) -> bool: ...
def read_dlpack(
    capsule: object, /
) -> tuple[int, str, int, tuple[int, ...], tuple[int, ...] | None, bool]:
    """The address, type, item size, shape and strides, and whether writes would reach the array."""

def write_dlpack(
    owner: object,
    address: int,
    dtype: str,
    shape: Sequence[int],
    strides: Sequence[int],
    gpu: int,
    versioned: bool,
    /,
) -> object: ...

# Only with HAS_CUDA.
def cuda_allocate(gpu: int, size: int, /) -> tuple[object, int]:
    """The owner of new memory, and its address."""

def cuda_wait(gpu: int, stream: int, /) -> None: ...
