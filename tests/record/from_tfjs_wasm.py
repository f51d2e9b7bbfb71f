"""Records which layers give the same output on TensorFlow.js's wasm backend as on its cpu one."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np
from from_tfjs import ask, observe, propose, start_node
from recording import Draw, LeftOut, Refused

VERDICTS = Path(__file__).resolve().parents[1] / "porting" / "tfjs_wasm.jsonl"
ATTEMPTS = 500


def main() -> None:
    lines = []
    with start_node("cpu") as cpu, start_node("wasm") as wasm:
        for attempt in range(ATTEMPTS):
            draw = Draw(f"tfjs_wasm {attempt}")
            case = propose(draw)
            case.dtype = "float32"
            # Negative cells show a max that starts from the wrong value.
            cells = draw.sample(range(-case.x.size, 0), case.x.size)
            case.x = np.array(cells, case.dtype).reshape(case.x.shape)
            try:
                observe(cpu, case, draw)
            except (LeftOut, Refused):
                continue
            if case.y is None or case.y.size == 0:
                continue  # the wasm backend can hang
            agrees = np.allclose(ask(wasm, case, x=case.x)["y"], case.y, equal_nan=True)
            line = {"layer": case.call.text("tfjs"), "shape": case.x.shape, "agrees": agrees}
            lines.append(json.dumps(line, separators=(",", ":")) + "\n")
    VERDICTS.write_text("".join(lines))
    print(f"tfjs_wasm: {len(lines)} verdicts")


if __name__ == "__main__":
    main()
