// The C tests replay every case in WebAssembly. These take the float32 ones through the package.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { test } from "node:test";

import { load, PoolkitError } from "poolkit";

import { assertClose, CASES, cellsOf, readCases } from "./cases.js";

const poolkit = await load();

function check({ id, layer: text, x, y, indices, dy, dx }) {
  const layer = poolkit.layer(text);
  const { data, shape } = layer.forward(cellsOf(x), x.shape);
  assert.deepEqual(shape, y.shape, id);
  assertClose(data, cellsOf(y), id);
  if (indices)
    assert.deepEqual([...layer.withIndices(cellsOf(x), x.shape).indices], indices.data, id);
  if (dx) assertClose(layer.backward(cellsOf(x), x.shape, cellsOf(dy)).data, cellsOf(dx), id);
}

for (const name of readdirSync(CASES, { recursive: true }).filter((file) =>
  file.endsWith(".jsonl"),
)) {
  test(name, () => {
    const cases = readCases(name).filter(
      ({ dtype, x }) => (dtype ?? "float32") === "float32" && x.data,
    );
    assert.ok(cases.length > 0);
    for (const record of cases) {
      if (record.error) assert.throws(() => check(record), PoolkitError, record.id);
      else check(record);
    }
  });
}
