"""Seeded translations, whose `function` runs in the real target and must match the source."""

import json
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from poolkit import Error, Layer

ROOT = Path(__file__).parents[3]
RUNNER = ROOT / "tests" / "porting" / "run_functions.py"
STEPS = {"pad", "crop", "gather", "negate", "abs", "power", "pool", "multiply", "multiply_along"}
STEPS |= {"clamp", "reshape", "squeeze", "pad_same", "divide_by_ones"}


def draw_layer(draw, axes):
    """Layer text for an input with its channels first."""
    k, s, d = ([draw.randint(1, most) for _ in range(axes)] for most in (4, 3, 2))
    p = [draw.randint(0, size // 2) for size in k]
    uneven = [[draw.randint(-1, size - 1), draw.randint(-1, size - 1)] for size in k]
    kind, full = draw.choice([("Max", "Max"), ("Avg", "Average")])
    ceil, first = draw.random() < 0.5, "data_format='channels_first'"
    own = draw.choice(["max(", "min(", "sum(", "avg(", "avg(divisor='padded', ", "lp(p=3, "])
    own = f"poolkit.{own}axes={list(range(-axes, 0))}"
    pad = draw.choice([p, uneven, "'same'", "'same_lower'"])
    rule = draw.choice(["", f"dilation={d}", "pad_value=0", "clamp=(0.5, 6)", "clamp=(1, None)"])
    return draw.choice(
        [
            f"torch.{kind}Pool{axes}d({k}, {s}, {p}, ceil_mode={ceil})",
            f"torch.AvgPool{axes}d({k}, {s}, {p}, {ceil}, False)",
            f"torch.LPPool{axes}d(2, {k}, {s}, {ceil})",
            f"torch.Adaptive{kind}Pool{axes}d({draw.choice([1, k])})",
            f"keras.{full}Pooling{axes}D({k}, {s}, 'same', {first})",
            f"keras.Global{full}Pooling{axes}D({first}, keepdims={ceil})",
            f"onnx.{full}Pool(kernel_shape={k}, strides={s}, auto_pad='SAME_LOWER')",
            f"{own}, keepdims={ceil})",
            *[f"{own}, window={k}, stride={s}, pad={pad}, {rule})"] * 4,
        ]
    )


def draw_job(draw, target):
    """Half of the jobs leave the sizes unknown, and try several. All take another batch size."""
    axes, unknown = draw.choice([1, 2, 2, 2, 3]), draw.random() < 0.5
    layer = Layer(draw_layer(draw, axes))
    sizes = [[draw.randint(1, 12 - 2 * axes) for _ in range(axes)] for _ in range(1 + 3 * unknown)]
    found = layer.translate(target, (None, 2, *([None] * axes if unknown else sizes[0])))
    job = {"layer": layer.text, "function": found["function"], "inputs": [], "outputs": []}
    job["steps"] = [step["op"] for step in found["recipe"] or [{"op": "layer"}]]
    channels = -1 if found["axis_order"].endswith("C") else 1
    for size in sizes:
        x = np.random.default_rng(draw.randrange(2**32)).normal(0, 4, (3, 2, *size)).round(2)
        try:
            y = layer(x.astype(np.float32))
        except Error:
            continue
        if y.size:
            x = np.moveaxis(x, 1, channels)
            job["inputs"].append({"shape": x.shape, "data": x.ravel().tolist()})
            job["outputs"].append(np.moveaxis(y, 1, channels))
    return job


def draw_jobs(target, count):
    jobs, draw = [], random.Random(target)
    while len(jobs) < count:
        try:
            job = draw_job(draw, target)
        except Error:
            continue
        if job["function"] and job["inputs"]:
            jobs.append(job)
    return jobs


def check_functions(command, target, count, folder):
    jobs = draw_jobs(target, count)
    sent = [{key: job[key] for key in ("function", "inputs")} for job in jobs]
    (folder / "jobs").write_text(json.dumps(sent))
    subprocess.run([*command, folder / "jobs", folder / "results"], check=True)
    failures = []
    for job, results in zip(jobs, json.loads((folder / "results").read_text()), strict=True):
        try:
            assert not isinstance(results, str), results
            for result, expected in zip(results, job["outputs"], strict=True):
                y = np.array(result["data"], float).reshape(result["shape"])
                assert y.shape == expected.shape, (y.shape, expected.shape)
                np.testing.assert_allclose(y, expected, rtol=1e-4, atol=1e-4)
        except AssertionError as failure:
            shapes = [x["shape"] for x in job["inputs"]]
            failures.append(f"{job['layer']} on {shapes}\n{job['function']}{str(failure)[:400]}")
    assert not failures, f"{len(failures)} of {count} failed:\n" + "\n\n".join(failures[:5])
    seen = Counter(step for job in jobs for step in job["steps"])
    assert seen["layer"] and len(STEPS - set(seen)) <= 3, seen


def environment(name):
    script = ROOT / "scripts" / "environment"
    return Path(subprocess.check_output([script, name], text=True).strip())


@pytest.mark.parametrize(("target", "module"), [("torch", "torch"), ("onnx", "onnxruntime")])
def test_functions_run_in_pytorch_and_onnx_runtime(target, module, tmp_path):
    pytest.importorskip(module)
    check_functions([sys.executable, RUNNER, target], target, 600, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["keras", "tflite", "tf.nn", "megengine", "paddle", "flax"])
def test_functions_run_in_the_heavier_frameworks(target, tmp_path):
    name = "keras" if target in ("tflite", "tf.nn") else target
    check_functions([environment(name) / "bin" / "python", RUNNER, target], target, 300, tmp_path)


@pytest.mark.slow
def test_functions_run_in_tensorflow_js(tmp_path):
    prefix, packages = environment("tfjs"), (ROOT / "environments" / "tfjs.npm").read_text().split()
    install = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", prefix, *packages]
    subprocess.run(install, check=True)
    (tmp_path / "node_modules").symlink_to(prefix / "node_modules")
    check_functions(["node", RUNNER.with_suffix(".mjs")], "tfjs", 600, tmp_path)
