"""scan on ONNX files, and the command."""

import json
import os
import pickle
import random
import subprocess
import sys
import zipfile

import numpy as np
import onnx
import poolkit
import pytest
from onnx import helper, numpy_helper, parser
from poolkit.__main__ import main

HEADER = '<ir_version: 10, opset_import: ["": %d, "my": 1]>\n'


def model(body, shape="1,3,12,12", functions="", opset=19):
    text = f"g (float[{shape}] x, bool c) => (float[] y) {{ {body} }} {functions}"
    return parser.parse_model(HEADER % opset + text)


def saved(path, *arguments, **options):
    onnx.save(model(*arguments, **options), path)
    return str(path)


def summary(report):
    return [(e["name"], e["input_shape"], e["output_shape"]) for e in report["layers"]]


def test_subgraphs_and_functions():
    functions = """<domain: "my", opset_import: ["": 19]>
        Down <k, s: ints = [2, 2]> (a) => (b) {
            b = MaxPool <kernel_shape: ints = @k, strides: ints = @s> (a) }
    """
    body = """
        p = my.Down <k = [3, 3]> (x)
        q = my.Down <k = [2, 2], s = [1, 1]> (p)
        r = If (c) <
            then_branch = t () => (float[] u) { u = MaxPool <kernel_shape = [2, 2]> (q) },
            else_branch = e () => (float[] v) { v = AveragePool <kernel_shape = [2, 2]> (q) }>
        n = Constant <value_int = 3> ()
        s = Loop (n, c, r) <body = b (int64 i, bool go, float[] w) => (bool more, float[] z) {
            more = Identity (go)
            z = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (w) }>
        y = GlobalAveragePool (s)
    """
    report = poolkit.scan(model(body, functions=functions))
    assert [(name, a[2], b[2]) for name, a, b in summary(report)] == [
        ("p/b", 12, 5),
        ("q/b", 5, 4),
        ("r/then_branch/u", 4, 3),
        ("r/else_branch/v", 4, 3),
        ("s/body/z", 3, 3),
        ("y", 3, 1),
    ]


def test_a_function_that_calls_itself():
    functions = '<domain: "my", opset_import: ["my": 1]> F (a) => (b) { b = my.F (a) }'
    with pytest.raises(poolkit.Error, match="calls itself"):
        poolkit.scan(model("y = my.F (x)", functions=functions))


@pytest.mark.parametrize(
    ("opset", "pad"),
    [
        (9, "p = Pad <pads = [0, 0, 0, 1, 0, 0, 2, 1]> (x)"),
        (13, "n = Constant <value_ints = [0, 0, 0, 1, 0, 0, 2, 1]> () p = Pad (x, n)"),
        (
            19,
            "n = Constant <value_ints = [1, 0, 1, 2]> () a = Constant <value_ints = [-1, 2]> ()"
            "p = Pad (x, n, , a)",
        ),
        (
            19,
            "t = Transpose <perm = [0, 2, 3, 1]> (x) n = Constant <value_ints = [0, 0, 1, 0]> ()"
            "m = Constant <value_ints = [0, 2, 1, 0]> () b = Concat <axis = 0> (n, m)"
            "q = Pad (t, b) p = Transpose <perm = [0, 3, 1, 2]> (q)",
        ),
    ],
)
def test_a_pad_is_taken_with_its_pool(opset, pad):
    found = model(pad + " y = AveragePool <kernel_shape = [3, 3]> (p)", opset=opset)
    [entry] = poolkit.scan(found)["layers"]
    x = np.random.default_rng(0).random((1, 3, 12, 12), np.float32)
    expected = poolkit.avg_pool(np.pad(x, [(0, 0), (0, 0), (0, 2), (1, 1)]), 3, 1)
    np.testing.assert_allclose(poolkit.Layer(entry["layer"])(x), expected, rtol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("y = my.FancyPool (x)", "no layer for my.FancyPool"),
        ("y = MaxPool <kernel_shape = [2, 2], strides = [0, 0]> (x)", "strides"),
        ("p = my.Warp (x) y = MaxPool <kernel_shape = [2, 2]> (p)", "the my.Warp node 'p'"),
        ("a = Cast <to = 7> (c) y = ReduceMean (x, a)", "axes cannot be read"),
        ("a = Cast <to = 7> (c) p = Pad (x, a) y = GlobalMaxPool (p)", "padding that feeds it"),
    ],
)
def test_what_is_not_understood_is_listed(body, problem):
    report = poolkit.scan(model(body), to="torch")
    [entry] = report["layers"]
    assert problem in entry["problem"]
    assert not entry["exact"]
    assert entry["problem"] in str(report)


POOL = "y = MaxPool <kernel_shape = [3, 3], strides = [2, 2]> (x)"


def test_unknown_sizes():
    free = model(POOL, "N,3,H,W")
    [entry] = poolkit.scan(free)["layers"]
    assert "the input 'x' is 1x3x?x?; give its shape" in entry["problem"]
    assert summary(poolkit.scan(free, (None, 3, 9, 7))) == [("y", [1, 3, 9, 7], [1, 3, 4, 3])]
    assert poolkit.scan(free, against=model(POOL))["same"]
    assert poolkit.scan(model(POOL), against=free)["same"]
    with pytest.raises(poolkit.Error, match=r"1x9x7x3 fits none .* 'x' is 1x3x\?x\?"):
        poolkit.scan(free, (1, 9, 7, 3))


def test_weights_are_not_read(tmp_path):
    found = model("p = Conv (x, w) y = GlobalMaxPool (p)")
    found.graph.initializer.append(numpy_helper.from_array(np.zeros((8, 3, 5, 5), "f"), "w"))
    onnx.save(found, tmp_path / "m.onnx", save_as_external_data=True, location="w.bin")
    (tmp_path / "w.bin").unlink()
    assert summary(poolkit.scan(tmp_path / "m.onnx")) == [("y", [1, 8, 8, 8], [1, 8, 1, 1])]


def test_a_name_stays_text():
    found = model(POOL)
    found.graph.node[0].name = "a\x1b[2J\nsame"
    report = poolkit.scan(found)
    assert report["layers"][0]["name"] == "a\x1b[2J\nsame"
    assert str(report).startswith(r"1. a\x1b[2J\nsame: ")


def test_a_long_model_with_one_mistake():
    def long(odd):
        nodes = [
            helper.make_node("MaxPool", [f"t{i}"], [f"t{i + 1}"], kernel_shape=[3], pads=pads)
            for i in range(500)
            for pads in [[2, 0] if i == odd else [1, 1]]
        ]
        ends = [[helper.make_tensor_value_info(name, 1, [1, 2, 9])] for name in ("t0", "t500")]
        return helper.make_model(helper.make_graph(nodes, "g", *ends))

    assert [d["name"] for d in poolkit.scan(long(-1), against=long(321))["differences"]] == ["t322"]


class Runs:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_files_of_other_kinds(tmp_path):
    marker, whole = tmp_path / "ran", model(POOL).SerializeToString()
    with zipfile.ZipFile(tmp_path / "torch.zip", "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps(Runs(str(marker))))
    for content, message in [
        (b"", "is empty"),
        (pickle.dumps(Runs(str(marker))), "could run code"),
        ((tmp_path / "torch.zip").read_bytes(), "could run code"),
        ((tmp_path / "torch.zip").read_bytes()[:40], "damaged zip"),
        (b"\x89HDF\r\n", "HDF5"),
        (b"version https://git-lfs", "git lfs pull"),
        (b"<html>", "is a web page"),
        (b"weights", "unknown format"),
        (b'{"modelTopology": ', "damaged JSON"),
        (b'{"a":' * 100_000, "damaged JSON"),
        (b'{"hidden_size": 3}', "without a modelTopology"),
        (whole[:30], "damaged ONNX model: it is cut short"),
        (whole[:2], "not a whole ONNX model"),
    ]:
        (tmp_path / "model").write_bytes(content)
        with pytest.raises(poolkit.Error, match=message):
            poolkit.scan(tmp_path / "model")
    assert not marker.exists()
    for path, message in [(tmp_path, "is a folder"), (marker, "No such file")]:
        with pytest.raises(poolkit.Error, match=message):
            poolkit.scan(path)


def test_damage_gives_a_report_or_an_error(tmp_path):
    body = """n = Constant <value_ints = [0, 0, 1, 1, 0, 0, 1, 1]> () p = Pad (x, n)
        m = Constant <value_ints = [1]> () k = Concat <axis = 0> (m, m) a = Add (k, k)
        t = Transpose <perm = [0, 1, 3, 2]> (p) q = MaxPool <kernel_shape = [3, 3]> (t)
        y = ReduceMean (q, a)"""
    whole, draw, refused = model(body).SerializeToString(), random.Random(0), 0
    for _ in range(300):
        content = bytearray(whole)
        content[draw.randrange(1, len(whole))] = draw.choice([0, 1, 2, 7, 127, 255])
        (tmp_path / "m.onnx").write_bytes(content)
        try:
            json.dumps(poolkit.scan(tmp_path / "m.onnx", to="keras", against=model(body)))
        except poolkit.Error:
            refused += 1
    assert 0 < refused < 300


@pytest.mark.parametrize(
    "shape",
    ["1x3x9x7", "1,3,9,7", "(None, 3, 9, 7)", "torch.Size([1, 3, 9, 7])", "N\u00d73\u00d79\u00d77"],
)
def test_spellings_of_the_commands_input(shape, tmp_path, capsys):
    assert main(["scan", saved(tmp_path / "m.onnx", POOL, "N,3,H,W"), "--input", shape]) == 0
    assert "y: 1x3x9x7 -> 1x3x4x3" in capsys.readouterr().out


def test_the_commands_exit_status(tmp_path):
    first = saved(tmp_path / "a.onnx", POOL)

    def run(*arguments):
        command = [sys.executable, "-m", "poolkit", "scan", first, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    assert run("--against", first).returncode == 0
    other = saved(tmp_path / "b.onnx", POOL.replace("Max", "Average"))
    differs = run("--against", other, "--json")
    assert differs.returncode == 1
    assert json.loads(differs.stdout) == poolkit.scan(first, against=other)
    assert run("--against", saved(tmp_path / "c.onnx", "y = my.Pool (x)")).returncode == 2
    for arguments, message in [
        (["--against", "none"], "No such file"),
        (["--input", "1,024"], "1x3x"),
    ]:
        failed = run(*arguments)
        assert (failed.returncode, failed.stdout) == (2, "")
        assert message in failed.stderr
        assert "Traceback" not in failed.stderr


def test_an_unexpected_failure_is_not_a_difference(monkeypatch, capsys):
    monkeypatch.setattr(poolkit, "scan", lambda *_: {}["bug"])
    assert main(["scan", "a.onnx"]) == 2
    assert capsys.readouterr().err == "poolkit: scan failed: KeyError('bug')\n"


def test_what_is_no_model_is_named(tmp_path):
    os.mkfifo(tmp_path / "pipe.onnx")
    cut = model(POOL)
    cut.graph.output[0].name = "z"
    for source, cause in [
        (tmp_path / "pipe.onnx", "is a pipe"),
        (tmp_path / ("x" * 300), "name too long"),
        (cut, "damaged ONNX model: it lacks 'z'"),
    ]:
        with pytest.raises(poolkit.Error, match=cause):
            poolkit.scan(source)


def test_a_missing_reader_is_named(tmp_path, monkeypatch):
    path = saved(tmp_path / "a.onnx", POOL)
    monkeypatch.delitem(sys.modules, "poolkit._scan.onnx_graph", raising=False)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(poolkit.Error, match="pip install onnx"):
        poolkit.scan(path)
