"""What PyTorch lacks exports to standard ONNX operators, which ONNX Runtime runs."""

import io

import pytest
import torch
from poolkit.torch import functional as P
from poolkit.torch import nn
from torch.testing import assert_close

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")

pytestmark = pytest.mark.filterwarnings(
    "error::torch.jit.TracerWarning", "ignore::DeprecationWarning", "ignore::FutureWarning"
)
each_exporter = pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])

# Each becomes one pooling node, and holds at every size.
NODES = [
    nn.MaxPool2d(3, 2, "same"),
    nn.MaxPool2d((2, 3), 1, "same", dilation=2),
    nn.MaxPool2d(2, 3, "same"),
    nn.MaxPool2d(3, 2, [(0, 1), (2, 0)]),
    nn.AvgPool2d(3, 2, "same"),
    nn.AvgPool2d((4, 3), 2, "same", count_include_pad=False),
    nn.AvgPool2d(2, 3, "same", divisor_override=3),
    nn.AvgPool2d(2, 1, [(0, 3), (-1, 1)]),
    nn.AvgPool3d(2, 2, "same", count_include_pad=False),
    nn.MinPool2d(3, 2, 1),
    nn.MinPool2d(3, 2, ceil_mode=True),
    nn.MinPool3d(2, 1, "same"),
    nn.Pool("tfjs.avgPool(3, 2, 'same')"),
    nn.Pool("keras.MaxPooling2D(2, 1, 'same')"),
    nn.Pool("tflite.MaxPool2D(2, 2, 2, 2, 'SAME', 'RELU6')"),
    nn.Pool("onnx.AveragePool(kernel_shape=[2, 2], auto_pad='SAME_LOWER')"),
    nn.Pool("poolkit.sum((1, 2, 1, 3), 1)"),
    nn.Pool("poolkit.min([3], 2, 'same')"),
]
# These hold at every size too.
OTHERS = [
    nn.AvgPool2d((3, 2), 2, "same", count_include_pad=False, dilation=2),
    nn.Pool("keras.GlobalAveragePooling2D()"),
    nn.Pool("poolkit.min(axes=(1, 3))"),
    nn.Pool("torch.AdaptiveAvgPool2d(1)"),
]
COMPOSED = [
    nn.AvgPool2d(3, 2, [(1, 1), (0, 1)], ceil_mode=True),
    nn.MinPool2d(2, 2, 1, ceil_mode=True),
    nn.MinPool2d(3, 2, "same", return_indices=True),
    nn.Pool("poolkit.max(2, 1, 1, pad_value=0)"),
    nn.Pool("poolkit.avg(3, 2, 1, nodata=2, min_count=5)"),
    nn.Pool("poolkit.lp(2, p=3)"),
    nn.Pool("torch.AdaptiveMaxPool2d((3, 4))"),
]


class Branches(torch.nn.Module):
    """One export serves many layers, since each takes seconds."""

    def __init__(self, layers):
        super().__init__()
        self.layers = torch.nn.ModuleList(layers)

    def forward(self, x):
        return tuple(torch.utils._pytree.tree_leaves([layer(x) for layer in self.layers]))


def export(model, inputs, dynamo, dynamic=(), **options):
    """`dynamic` lists the axes of every input that may take other sizes."""
    names = [f"x{i}" for i in range(len(inputs))]
    if dynamo:
        shapes = [dict.fromkeys(dynamic, torch.export.Dim.DYNAMIC) for _ in inputs]
        program = torch.onnx.export(
            model, inputs, input_names=names, dynamic_shapes=shapes, dynamo=True, **options
        )
        proto = program.model_proto
    else:
        file, axes = io.BytesIO(), {name: {n: f"size{n}" for n in dynamic} for name in names}
        torch.onnx.export(
            model, inputs, file, input_names=names, dynamic_axes=axes, dynamo=False, **options
        )
        proto = onnx.load_from_string(file.getvalue())
    onnx.checker.check_model(proto, full_check=True)
    assert {node.domain for node in proto.graph.node} == {""} and not proto.functions
    return proto


def run(proto, *inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    feeds = {f"x{i}": x.numpy() for i, x in enumerate(inputs)}
    return [torch.from_numpy(y) for y in session.run(None, feeds)]


def sample(*shape):
    return torch.randint(-9, 9, shape).float()


@each_exporter
def test_what_onnx_has_is_one_node_at_every_size(dynamo):
    model = Branches(NODES + OTHERS).eval()
    proto = export(model, (sample(2, 7, 9, 10),), dynamo, dynamic=range(4))
    assert sum("Pool" in node.op_type for node in proto.graph.node) == len(NODES)
    for shape in [(2, 7, 9, 10), (1, 6, 8, 11), (3, 5, 7, 6)]:
        x = sample(*shape)
        assert_close(run(proto, x), model(x))


@each_exporter
def test_the_rest_is_composed(dynamo):
    model = Branches(COMPOSED).eval()
    proto, x = export(model, (sample(2, 3, 9, 10),), dynamo, dynamic=[0]), sample(4, 3, 9, 10)
    assert_close(run(proto, x), model(x))


def test_a_trace_that_holds_at_one_size_fails_at_others():
    proto = export(Branches(COMPOSED[:1]), (sample(1, 1, 9, 10),), False, dynamic=(2, 3))
    for shape in [(10, 9), (9, 12)]:
        with pytest.raises(Exception, match="Split"):
            run(proto, sample(1, 1, *shape))


@each_exporter
def test_integers(dynamo):
    model = Branches([nn.MinPool2d(2), nn.Pool("poolkit.avg(2, pad='same', integer='half_away')")])
    x = sample(2, 2, 5, 6).to(torch.int8)
    assert_close(run(export(model.eval(), (x,), dynamo), x), model(x))


@each_exporter
def test_padded_sequences_of_any_length(dynamo):
    class Embedder(torch.nn.Module):
        def forward(self, x, mask):
            pools = P.global_avg_pool, P.global_max_pool
            return tuple(pool(x, 1, keepdims=False, where=mask[..., None]) for pool in pools)

    def inputs(*lengths):
        mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
        return sample(*mask.shape, 4), mask.long()

    proto = export(Embedder().eval(), inputs(5, 2), dynamo, dynamic=(0, 1))
    others = inputs(7, 0, 3)
    assert_close(run(proto, *others), Embedder()(*others), equal_nan=True)


@each_exporter
def test_unpooling(dynamo):
    class RoundTrip(torch.nn.Module):
        def forward(self, x):
            pooled = P.max_pool2d(x, 2, padding="same", return_indices=True)
            return P.max_unpool2d(*pooled, 2, padding="same")

    x = sample(2, 2, 4, 6)
    assert_close(run(export(RoundTrip().eval(), (x,), dynamo), x)[0], RoundTrip()(x))


def test_a_program_that_was_exported_earlier():
    model, x = Branches(NODES[:1]).eval(), sample(1, 2, 5, 6)
    proto = export(torch.export.export(model, (x,)), (x,), dynamo=True)
    assert [node.op_type for node in proto.graph.node] == ["MaxPool"]
    assert_close(run(proto, x), model(x))


def test_an_old_opset():
    model, x = Branches(NODES + OTHERS + COMPOSED).eval(), sample(2, 7, 9, 10)
    assert_close(run(export(model, (x,), False, opset_version=13), x), model(x))
