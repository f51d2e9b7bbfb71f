import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { runInNewContext } from "node:vm";

import { load, PoolkitError } from "poolkit";

const WASM = new URL("../dist/poolkit.wasm", import.meta.url);
const poolkit = await load();
const counting = (count, Type = Float32Array) => Type.from({ length: count }, (_, i) => i);
const square = [1, 4, 4, 1];

function assertRefused(work, message) {
  assert.throws(work, (error) => error instanceof PoolkitError && message.test(error.message));
}

/** A library of its own, and the size of its memory. */
async function loadWatched(t) {
  const instantiate = t.mock.method(WebAssembly, "instantiate");
  const library = await load();
  const { exports } = await instantiate.mock.calls[0].result;
  return [library, () => exports.memory.buffer.byteLength];
}

test("a layer has a name and canonical text", () => {
  const layer = poolkit.layer("const y = tf.maxPool(x, [2, 2], 2, “valid”);");
  assert.equal(layer.name, "tfjs.maxPool");
  assert.equal(String(layer), poolkit.layer("tfjs.maxPool(2, 2, 'valid')").text);
  assert.deepEqual(layer.outputShape([3, 9, 7, 5]), [3, 4, 3, 5]);
  assert.ok(poolkit.layers().includes("tinytensor.MaxPool2d(kernel_size, stride, padding)"));
});

test("the package has the library's version", () => {
  const { version } = JSON.parse(readFileSync(new URL("../package.json", import.meta.url)));
  assert.equal(poolkit.version, version);
});

test("forward, indices and backward", () => {
  const layer = poolkit.layer("tfjs.maxPoolWithArgmax(2, 2, 'valid')");
  const x = counting(16);
  const y = { data: Float32Array.of(5, 7, 13, 15), shape: [1, 2, 2, 1] };
  assert.deepEqual(layer.forward(x, square), y);
  assert.deepEqual(layer.withIndices(x, square), { ...y, indices: Int32Array.of(5, 7, 13, 15) });
  const dx = Float32Array.of(0, 0, 0, 0, 0, 1, 0, 2, 0, 0, 0, 0, 0, 3, 0, 4);
  assert.deepEqual(layer.backward(x, square, Float32Array.of(1, 2, 3, 4)), {
    data: dx,
    shape: square,
  });
  assert.deepEqual(x, counting(16));
});

test("every typed array keeps its type under a max", () => {
  const layer = poolkit.layer("poolkit.max(2)");
  for (const Type of [
    Float64Array,
    Int8Array,
    Uint8Array,
    Int16Array,
    Uint16Array,
    Int32Array,
    Uint32Array,
  ]) {
    assert.deepEqual(
      layer.forward(Type.of(1, -2, 4, 3), [4]).data,
      Type.of(Math.max(...Type.of(1, -2)), 4),
    );
  }
  assert.deepEqual(
    layer.forward(BigInt64Array.of(-1n, 2n ** 62n + 1n), [2]).data,
    BigInt64Array.of(2n ** 62n + 1n),
  );
  assert.deepEqual(
    layer.forward(BigUint64Array.of(2n ** 64n - 1n, 1n), [2]).data,
    BigUint64Array.of(2n ** 64n - 1n),
  );
});

test("the layer decides the type of other integer results", () => {
  const bytes = Uint8Array.of(255, 254, 7, 7);
  assert.deepEqual(
    poolkit.layer("poolkit.avg(2)").forward(bytes, [4]).data,
    Float32Array.of(254.5, 7),
  );
  assert.deepEqual(
    poolkit.layer("poolkit.sum(2)").forward(bytes, [4]).data,
    BigInt64Array.of(509n, 14n),
  );
});

test("labels, gaps and any axes", () => {
  const pooled = (text, x, shape) => poolkit.layer(text).forward(x, shape).data;
  const labels = BigUint64Array.of(2n ** 63n, 0n, 0n, 2n ** 63n, 5n, 0n);
  assert.deepEqual(pooled("poolkit.mode(6, nodata=0)", labels, [6]), BigUint64Array.of(2n ** 63n));
  const gaps = Float32Array.of(1, NaN, 3, NaN, NaN, 6);
  assert.deepEqual(
    pooled("poolkit.avg(3, nan='gap', min_count=2)", gaps, [6]),
    Float32Array.of(2, NaN),
  );
  assert.deepEqual(
    pooled("poolkit.max(2, axes=(0, 2))", counting(8), [2, 2, 2]),
    Float32Array.of(5, 7),
  );
});

test("a translation takes unknown sizes, and has a function", () => {
  const layer = poolkit.layer("torch.MaxPool2d(3, 2, 1)");
  const found = layer.translate("keras", [null, 64, null, null]);
  assert.deepEqual(found.input_shape, [null, null, null, 64]);
  assert.match(found.function, /def pool\(x\)/);
  assertRefused(() => layer.explain([null, 64, null, null]), /unknown/);
});

test("views, buffers, canvas bytes and other frames' arrays are read as they are", () => {
  const layer = poolkit.layer("poolkit.max(2)");
  const shared = new Uint8Array(new SharedArrayBuffer(4)).map((_, i) => i + 1);
  const others = [
    Uint8Array.of(9, 1, 2, 3, 4, 9).subarray(1, 5),
    Buffer.from([1, 2, 3, 4]),
    shared,
  ];
  for (const x of [
    ...others,
    Uint8ClampedArray.of(1, 2, 3, 4),
    runInNewContext("Uint8Array.of(1, 2, 3, 4)"),
  ]) {
    assert.deepEqual(layer.forward(x, runInNewContext("[4]")).data, Uint8Array.of(2, 4));
  }
});

test("out receives the result, and nothing around it changes", () => {
  const layer = poolkit.layer("poolkit.avg(2)");
  const whole = new Float32Array(6).fill(-1);
  const out = whole.subarray(1, 3);
  assert.equal(layer.forward(counting(4), [4], out).data, out);
  assert.deepEqual(whole, Float32Array.of(-1, 0.5, 2.5, -1, -1, -1));
  layer.backward(counting(4), [4], out, whole.subarray(1, 5));
  assert.deepEqual(whole, Float32Array.of(-1, 0.25, 0.25, 1.25, 1.25, -1));
});

test("empty arrays are pooled", () => {
  const empty = new Float32Array(0);
  assert.deepEqual(poolkit.layer("tfjs.avgPool(2, 2, 'same')").forward(empty, [0, 4, 4, 1]), {
    data: empty,
    shape: [0, 2, 2, 1],
  });
});

test("a sum that overflows on the way affects no result", () => {
  for (const [Type, huge] of [
    [Float32Array, 2 ** 127],
    [Float64Array, 2 ** 1023],
  ]) {
    for (const place of [0, 2, 100, 204]) {
      const x = new Type(206).fill(1).fill(huge, place, place + 2);
      const y = new Type(103).fill(1).fill(huge, place / 2, place / 2 + 1);
      assert.deepEqual(poolkit.layer("poolkit.avg(2)").forward(x, [206]).data, y);
    }
  }
});

test("refusals carry the library's message", () => {
  const layer = poolkit.layer("tfjs.avgPool(2, 2, 'valid')");
  const x = counting(16);
  assertRefused(() => poolkit.layer("torch.MaxPol2d(2)"), /did you mean torch\.MaxPool2d\?$/);
  assertRefused(() => poolkit.layer("torch.MaxPool2d(2)".padEnd(70000)), /65,?536/);
  assertRefused(() => layer.forward(x, [16]), /^tfjs\.avgPool: .*rank/);
  assertRefused(() => layer.forward(x, [1, -4, -4, 1]), /negative/);
  assertRefused(() => layer.forward(x, [1, 1, 1, 1, 1, 1, 4, 4, 1]), /rank 9/);
  assertRefused(() => layer.withIndices(x, square), /max/);
  assertRefused(() => layer.translate("caffe", square), /no dialect 'caffe'/);
  assertRefused(
    () => poolkit.layer("poolkit.max(2)").backward(new Int8Array(2), [2], new Int8Array(1)),
    /int8/,
  );
  assertRefused(
    () => poolkit.layer("poolkit.sum(2)").forward(BigInt64Array.of(2n ** 62n, 2n ** 62n), [2]),
    /overflows int64/,
  );
});

test("arguments of the wrong kind or size are refused", () => {
  const layer = poolkit.layer("tfjs.avgPool(2, 2, 'valid')");
  const x = counting(16);
  assertRefused(() => poolkit.layer(), /the layer must be a string, not Undefined/);
  assertRefused(() => poolkit.layer("poolkit.max(2)\0 more"), /NUL/);
  assertRefused(() => layer.forward([...x], square), /x must be a typed array .* not Array/);
  assertRefused(() => layer.forward(new DataView(x.buffer), square), /not DataView/);
  assertRefused(() => layer.forward(x), /the shape must be an array/);
  assertRefused(() => layer.forward(x, [1, 4, 4.5, 1]), /size 2 of the shape is 4.5/);
  assertRefused(() => layer.forward(x, [null, 4, 4, 1]), /size 0/);
  assertRefused(
    () => layer.forward(x, [1, 4, 4, 2]),
    /x has 16 cells, but its shape \[1, 4, 4, 2\] has 32/,
  );
  assertRefused(() => layer.forward(x, square, new Float32Array(5)), /out has 5 cells/);
  assertRefused(
    () => layer.backward(x, square, new Float64Array(4)),
    /dy must be Float32Array, not Float64Array/,
  );
  assertRefused(() => layer.explain([1, 4, 4.5, 1]), /whole sizes/);
  assertRefused(() => layer.diff(undefined, square), /the layer must be a string/);
  structuredClone(x, { transfer: [x.buffer] });
  assertRefused(() => layer.forward(x, square), /x has 0 cells/);
});

test("a result past the address space is refused, and reports still describe it", () => {
  const layer = poolkit.layer("poolkit.max((1, 1), pad=40000)");
  assertRefused(() => layer.forward(counting(1), [1, 1]), /bytes/);
  assert.deepEqual(layer.explain([1, 1]).output_shape, [80001, 80001]);
  assertRefused(() => poolkit.layer("torch.MaxPool2d(2)").outputShape([2, 1e5, 1e5]), /address/);
  assert.equal(poolkit.layer("poolkit.max(2)").forward(counting(2), [2]).data[0], 1);
});

test("reports are the library's JSON, and print as its text", () => {
  const same = poolkit.layer("keras.MaxPooling2D(3, 2, 'same')");
  const shape = [null, 112, 112, 64];
  const explained = same.explain(shape);
  assert.equal(explained.axes[0].pad_after, 1);
  assert.match(String(explained), /^layer +keras\.MaxPooling2D/);
  assert.deepEqual(same.explain("(None, 112, 112, 64)"), JSON.parse(JSON.stringify(explained)));
  assert.equal(
    same.translate("torch", shape).code,
    "torch.nn.MaxPool2d(kernel_size=3, stride=2, ceil_mode=True)",
  );
  assert.ok(same.translate("all", shape).translations.some(({ dialect }) => dialect === "onnx"));
  assert.match(`${same.diff("torch.MaxPool2d(3, 2, 1)", shape)}`, /shifted 1 cell/);
  assert.equal(same.diff(poolkit.layer("tfjs.maxPool(3, 2, 'same')"), shape).same, true);
});

test("a grid marks just the outputs whose values differ", () => {
  const cells = Float32Array.from({ length: 63 }, (_, i) => 2 + Math.sin(i * i));
  const first = poolkit.layer("tfjs.avgPool(3, 2, 'same')");
  const second = poolkit.layer("torch.AvgPool2d(3, 2, 1)");
  const [a, b] = [
    first.forward(cells, [1, 9, 7, 1]).data,
    second.forward(cells, [1, 1, 9, 7]).data,
  ];
  const [drawn, other] = first.grid([1, 9, 7, 1], second).layers;
  assert.deepEqual(
    drawn.outputs.map(({ differs }) => differs),
    Array.from(a, (value, i) => Math.abs(value - b[i]) > 1e-4),
  );
  assert.deepEqual(
    drawn.outputs.slice(0, 6).map(({ divisor }) => divisor),
    [4, 6, 6, 4, 6, 9],
  );
  assert.ok(other.outputs.every(({ divisor }) => divisor === 9));
  assert.deepEqual(drawn.axes[1], {
    positions: [-1, 0, 1, 2, 3, 4, 5, 6, 7],
    cells: ".=======.",
    outputs: [0, 1, 2, 3],
    taps: ["o##      ", "  ###    ", "    ###  ", "      ##o"],
  });
});

test("a grid lists only the ends of a long axis", () => {
  const [{ axes }] = poolkit.layer("torch.MaxPool1d(2)").grid([1, 1, 2e9 + 1]).layers;
  assert.deepEqual(axes[0].outputs.slice(4, 6), [4, 1e9 - 5]);
  assert.equal(axes[0].cells, `${"=".repeat(23)}x`);
});

test("growing memory invalidates no result", async (t) => {
  const [library, size] = await loadWatched(t);
  const layer = library.layer("poolkit.max(2)");
  const early = layer.withIndices(counting(4), [4]);
  const before = size();
  const large = new Float32Array(before / 2);
  large[large.length - 1] = 7;
  assert.equal(layer.forward(large, [large.length]).data.at(-1), 7);
  assert.ok(size() > before);
  assert.deepEqual(early, {
    data: Float32Array.of(1, 3),
    indices: Int32Array.of(1, 3),
    shape: [2],
  });
});

test("nothing leaks, from results or from refusals", async (t) => {
  const instantiate = WebAssembly.instantiate;
  const held = new Set();
  t.mock.method(WebAssembly, "instantiate", async (...given) => {
    const exports = { ...(await instantiate(...given)).exports };
    const watch = (name, note) => {
      const call = exports[name];
      exports[name] = (...values) => note(call(...values), values[0]);
    };
    for (const name of [
      "memalign",
      "parse",
      "tensor",
      "read_shape",
      "plan",
      "explain",
      "translate",
      "diff",
      "grid",
    ]) {
      watch(name, (address) => (address && held.add(address), address));
    }
    for (const name of ["free", "poolkit_layer_free", "poolkit_plan_free", "poolkit_report_free"]) {
      watch(name, (_, address) =>
        assert.ok(held.delete(address), `${name} frees what is not held`),
      );
    }
    return { exports };
  });
  const library = await load();
  for (let width = 2; width < 200; width++) {
    const layer = library.layer(`torch.MaxPool1d(2, ${width})`);
    const [x, shape] = [counting(width), [1, width]];
    layer.backward(x, shape, layer.withIndices(x, shape).data);
    layer.forward(x, shape);
    layer.grid(shape, layer);
    layer.diff(layer, shape);
    layer.translate("onnx", shape);
    assert.throws(() => layer.forward(x, shape, x));
    assert.throws(() => layer.forward(x, [width]));
    assert.throws(() => layer.explain("1x"));
    assert.throws(() => layer.diff("torch.Max", shape));
    assert.throws(() => layer.translate("caffe", shape));
  }
  library.layers();
  assert.equal(held.size, 64, "only the cached plans stay");
});

test("load takes a URL, bytes or a module", async () => {
  const bytes = readFileSync(WASM);
  for (const source of [WASM, WASM.href, bytes, await WebAssembly.compile(bytes)]) {
    assert.equal((await load(source)).version, poolkit.version);
  }
});
