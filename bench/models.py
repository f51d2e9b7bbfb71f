"""Times whole PyTorch models before and after poolkit.torch.accelerate.

Prints a Markdown table. The variants of a model take turns, so that a change in the machine's
speed touches them alike, and a speed-up is the median ratio of two runs that were neighbours.
"""

import argparse
import copy
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import poolkit
import poolkit.torch
import timm
import torch
from harness.processor import processor
from torchvision import models

MODELS: dict[str, tuple[Callable[[], torch.nn.Module], int]] = {
    "googlenet": (lambda: models.googlenet(aux_logits=False, init_weights=False), 224),
    "squeezenet1_1": (models.squeezenet1_1, 224),
    "inception_v3": (lambda: models.inception_v3(aux_logits=False, init_weights=False), 299),
    "poolformer_s12": (lambda: timm.create_model("poolformer_s12"), 224),
    "resnet18": (models.resnet18, 224),
    "densenet121": (models.densenet121, 224),
}
LAYOUTS = {"default": torch.contiguous_format, "channels_last": torch.channels_last}
TASKS = ("inference", "training")
FEWEST_ROUNDS = 3

Step = Callable[[], None]


def make_step(model: torch.nn.Module, x: torch.Tensor, task: str) -> Step:
    model.train(task == "training")
    # A rate of 0 does all of the work, and keeps both variants on the same weights.
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    labels = torch.arange(len(x)) % 1000

    def infer() -> None:
        with torch.inference_mode():
            model(x)

    def train() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()

    return train if task == "training" else infer


def take_turns(steps: list[Step], seconds: float) -> list[list[float]]:
    """Each step's times in milliseconds, after one run to warm it."""
    deadline = time.perf_counter() + seconds
    times: list[list[float]] = [[] for _ in steps]
    turns = list(zip(steps, times, strict=True))
    for step in steps:
        step()
    while len(times[0]) < FEWEST_ROUNDS or time.perf_counter() < deadline:
        for step, record in turns:
            start = time.perf_counter()
            step()
            record.append(1000 * (time.perf_counter() - start))
        turns.reverse()
    return times


def measure(name: str, task: str, layout: str, batch: int, seconds: float) -> dict[str, Any]:
    make, size = MODELS[name]
    torch.manual_seed(0)
    original = make().to(memory_format=LAYOUTS[layout])
    x = torch.randn(batch, 3, size, size).contiguous(memory_format=LAYOUTS[layout])
    variants = [original, poolkit.torch.accelerate(copy.deepcopy(original))]
    before, after = take_turns([make_step(model, x, task) for model in variants], seconds)
    ratios = [old / new for old, new in zip(before, after, strict=True)]
    low, middle, high = statistics.quantiles(ratios, n=4, method="inclusive")
    return {
        "model": name,
        "task": task,
        "layout": layout,
        "rounds": len(ratios),
        "original_ms": statistics.median(before),
        "accelerated_ms": statistics.median(after),
        "speedup": middle,
        "speedup_quartiles": [low, high],
    }


def markdown(report: dict[str, Any]) -> str:
    default_times = {
        (row["model"], row["task"]): row["original_ms"]
        for row in report["results"]
        if row["layout"] == "default"
    }
    lines = [
        "{processor}, {threads} threads, batch {batch}, PyTorch {torch}, poolkit {poolkit}.".format(
            **report
        ),
        "",
        "| Model | Task | Layout | Original, ms | Accelerated, ms | Speed-up | Its quartiles "
        "| Rounds | Channels-last alone |",
        "|---|---|---|--:|--:|--:|--:|--:|--:|",
    ]
    for row in report["results"]:
        default = default_times.get((row["model"], row["task"]))
        alone = f"{default / row['original_ms']:.2f}x" if default else ""
        lines.append(
            "| {model} | {task} | {layout} | {original_ms:.1f} | {accelerated_ms:.1f} "
            "| {speedup:.2f}x | {speedup_quartiles[0]:.2f} to {speedup_quartiles[1]:.2f} "
            "| {rounds} | {alone} |".format(**row, alone=alone * (row["layout"] != "default"))
        )
    return "\n".join(lines) + "\n"


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for option, choices in (("--models", MODELS), ("--tasks", TASKS), ("--layouts", LAYOUTS)):
        parser.add_argument(option, nargs="+", choices=list(choices), default=list(choices))
    parser.add_argument("--batch", type=positive, default=4)
    parser.add_argument("--threads", type=positive, default=torch.get_num_threads())
    parser.add_argument(
        "--seconds",
        type=positive,
        default=7,
        help=f"for each row, which takes {FEWEST_ROUNDS} rounds at the least (default: 7)",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the results here too")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="write the table here too")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    torch.set_num_threads(options.threads)
    results = []
    for name in options.models:
        for task in options.tasks:
            for layout in options.layouts:
                print(name, task, layout, file=sys.stderr)
                results.append(measure(name, task, layout, options.batch, options.seconds))
    report = {
        "processor": processor(),
        "threads": options.threads,
        "batch": options.batch,
        "torch": str(torch.__version__),
        "poolkit": poolkit.__version__,
        "results": results,
    }
    table = markdown(report)
    print(table, end="")
    for path, text in (
        (options.json, json.dumps(report, indent=2) + "\n"),
        (options.markdown, table),
    ):
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)


if __name__ == "__main__":
    main()
