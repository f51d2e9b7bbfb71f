"""`python -m poolkit scan`, which the command `poolkit scan` runs."""

import argparse
import io
import json
import re
import signal
import sys
import unicodedata

import poolkit

_SIZE = r"(?:0|[1-9]\d*|none|null|\?|-1|batch_size|batch|n|b)"
_LABELS = r"(?:shape|torch\.size|(?:tf\.)?tensorshape|[=:(\[\s])*"


def _shape(text: str) -> tuple[int | None, ...]:
    plain = re.sub("[\u200b\ufeff]", "", unicodedata.normalize("NFKC", text).lower())
    sizes = re.split(r"\s*[x*,\u00d7]\s*|\s+", re.sub(rf"^{_LABELS}|[,)\]\s]*$", "", plain))
    if not all(re.fullmatch(_SIZE, size, re.ASCII) for size in sizes):
        raise argparse.ArgumentTypeError(f"{text!r:.200} is no shape; write it like 1x3x224x224")
    return tuple(int(size) if size.isdigit() else None for size in sizes)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("poolkit")
    scan = parser.add_subparsers(required=True, metavar="scan").add_parser(
        "scan",
        help="list a model's pools",
        description="Lists a model's pools in running order, or compares them with a port's.",
        epilog="The exit status is 1 if the pools differ, and 2 if that cannot be decided.",
    )
    scan.add_argument("model", metavar="MODEL", help=".onnx, .tflite, .keras or TF.js model.json")
    scan.add_argument(
        "--input",
        metavar="SHAPE",
        type=_shape,
        action="append",
        help="the shape of an input that the model does not fix; repeat it for several",
    )
    scan.add_argument("--to", metavar="DIALECT", help="give each pool's code in this framework")
    scan.add_argument("--against", metavar="MODEL", help="list the pools that differ in this port")
    scan.add_argument("--json", action="store_true", help="print the report as JSON")
    options = parser.parse_args(arguments)
    try:
        report = poolkit.scan(options.model, options.input, options.to, options.against)
        print(json.dumps(report) if options.json else report, flush=True)
    except Exception as failure:  # Python's own status for this, 1, would say that the pools differ
        is_expected = isinstance(failure, (poolkit.Error, OSError))
        cause = failure if is_expected else f"scan failed: {failure!r:.400}"
        print(f"poolkit: {cause}", file=sys.stderr)
        return 2
    kinds = {difference["kind"] for difference in report["differences"]}
    return 1 if kinds - {"unknown"} else 2 if kinds else 0


if __name__ == "__main__":
    if hasattr(signal, "SIGPIPE"):  # end quietly under `| head`, as the other commands do
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a layer's name may be in any script
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(main())
