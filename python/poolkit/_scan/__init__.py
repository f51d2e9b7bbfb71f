"""`scan`. The readers are imported on first use, to keep `import poolkit` quick."""

from poolkit._core import Error
from poolkit._layer import Layer
from poolkit._report import Report


def scan(
    model: object, input: object = None, to: str | None = None, against: object = None
) -> Report:
    """Lists a model's pools in running order, as the report's "layers".

    `model` is a PyTorch module or exported program, a Keras or ONNX model, or the path of a .onnx,
    .tflite or .keras file or of a TensorFlow.js model.json. `input` is its input's shape, or a list
    of shapes, where the model does not fix them; a PyTorch module also takes example inputs.

    With `to`, a dialect, each layer says whether it ports exactly, and has code. With `against`, a
    port of the model, "differences" lists the pools that differ, earliest first.
    """
    from poolkit._scan import shapes
    from poolkit._scan.models import read
    from poolkit._scan.report import make_report

    if to is not None and "translations" in Layer("poolkit.max(1)").translate(to, (1, 1, 1, 1)):
        raise Error("a model is ported to one dialect at a time, and not to 'all'")
    graph = read(model, input)
    port = None if against is None else read(against, None, graph, input)
    is_sized = not graph.needs_input and all(shapes.is_known(x.shape) for x in graph.inputs)
    if port is not None and input is None and not is_sized:
        graph = read(model, None, port)
    if graph.needs_input or (port is not None and port.needs_input):
        raise Error(
            "the model does not say what it takes; give the whole shape of its input, such as "
            "input=(1, 3, 224, 224)"
        )
    return make_report(graph, to, port)
