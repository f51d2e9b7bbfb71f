// The frameworks' recorded cases, in tests/cases.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

export const CASES = new URL("../../tests/cases/", import.meta.url);

export function readCases(name) {
  return readFileSync(new URL(name, CASES), "utf8").trim().split("\n").map(JSON.parse);
}

export function cellsOf({ data }, Type = Float32Array) {
  return Type.from(data, (cell) => ({ inf: Infinity, "-inf": -Infinity })[cell] ?? Number(cell));
}

export function assertClose(actual, expected, label, tolerance = 2e-6) {
  assert.equal(actual.length, expected.length, label);
  expected.forEach((wanted, i) => {
    const close = Number.isFinite(wanted)
      ? Math.abs(actual[i] - wanted) <= tolerance * (1 + Math.abs(wanted))
      : Object.is(actual[i], wanted);
    if (!close) assert.fail(`${label}: cell ${i} is ${actual[i]}, not ${wanted}`);
  });
}
