import assert from "node:assert/strict";
import { afterEach, describe, test } from "node:test";

import layers from "@tensorflow/tfjs-layers";
import { load } from "poolkit";
import { accelerate, restore } from "poolkit/tfjs";

import { assertClose } from "./cases.js";
import { random, tf } from "./support.js";

const poolkit = await load();
afterEach(() => restore(tf));

function tensor(shape, seed) {
  return tf.tensor(random(tf.util.sizeFromShape(shape), seed), shape);
}

/** The output's shape and cells, and the gradient. */
function run(pool, makeInput) {
  const x = makeInput();
  const y = pool(x);
  const dx = tf.grad(pool)(x, tensor(y.shape, 2));
  return { shape: y.shape, y: y.dataSync(), dx: dx.dataSync() };
}

function assertSameRun(actual, expected, label) {
  assert.deepEqual(actual.shape, expected.shape, label);
  assertClose(actual.y, expected.y, label);
  assertClose(actual.dx, expected.dx, `the gradient of ${label}`);
}

// On these the cpu backend has no defect, so it is the reference for both.
const SOUND = [
  [[2, 9, 8, 5], (x) => tf.maxPool(x, 3, 2, "same")],
  [[9, 8, 3], (x) => tf.maxPool(x, [2, 3], [1, 2], "valid")],
  [[1, 7, 7, 4], (x) => tf.maxPool(x, 3, 2, 1)],
  [[1, 7, 7, 4], (x) => tf.maxPool(x, 3, 2, 1, "floor")],
  [
    [1, 7, 6, 4],
    (x) =>
      tf.maxPool(x, 3, 2, [
        [0, 0],
        [1, 0],
        [0, 2],
        [0, 0],
      ]),
  ],
  [[2, 9, 8, 5], (x) => tf.avgPool(x, [3, 2], 2, "valid")],
  [[1, 8, 8, 2], (x) => tf.avgPool(x, 3, 2, 0)],
  [[1, 9, 9, 2], (x) => tf.pool(x, 2, "max", "valid", 2)],
  [[2, 5, 6, 6, 3], (x) => tf.maxPool3d(x, [2, 3, 3], 2, "same")],
  [[5, 6, 6, 3], (x) => tf.maxPool3d(x, 2, 2, 0, "ceil")],
  [[1, 5, 6, 7, 3], (x) => tf.avgPool3d(x, [2, 3, 2], [1, 2, 2], "valid")],
];

// On these one backend or both have a defect, so the layer is the reference.
const DEFECTIVE = [
  ["avgPool", [1, 6, 6, 2], [3, 2, "same"]],
  ["maxPool", [1, 6, 6, 2], [3, 2, 0, "ceil"]],
  ["avgPool", [1, 6, 8, 2], [3, 2, 1, "ceil"]],
  ["maxPool", [1, 9, 10, 2], [2, 3, 1, "round"]],
  ["maxPool", [1, 8, 8, 1], [[2, 3], [1, 2], 1]],
  ["maxPool", [1, 6, 6, 1], [2, 2, -1]],
  ["maxPool3d", [1, 4, 6, 6, 1], [[2, 2, 3], 2, "valid"]],
];

/** Trains a small convolutional model, and gives its weights before and after. */
async function train() {
  const start = (seed) => ({ kernelInitializer: layers.initializers.glorotUniform({ seed }) });
  const model = layers.sequential({
    layers: [
      layers.layers.conv2d({
        inputShape: [12, 12, 1],
        filters: 4,
        kernelSize: 3,
        activation: "tanh",
        ...start(1),
      }),
      layers.layers.maxPooling2d({ poolSize: 3, strides: 2, padding: "same" }),
      layers.layers.conv2d({ filters: 6, kernelSize: 2, activation: "tanh", ...start(2) }),
      layers.layers.averagePooling2d({ poolSize: 2 }),
      layers.layers.flatten(),
      layers.layers.dense({ units: 2, ...start(3) }),
    ],
  });
  const weights = () => model.getWeights().flatMap((weight) => [...weight.dataSync()]);
  const before = weights();
  model.compile({ optimizer: tf.train.sgd(0.1), loss: "meanSquaredError" });
  await model.fit(tensor([16, 12, 12, 1], 3), tensor([16, 2], 4), {
    batchSize: 4,
    epochs: 5,
    shuffle: false,
    verbose: 0,
  });
  return { before, after: weights() };
}

test("a model trains to the same weights on the cpu backend", async (t) => {
  await tf.setBackend("cpu");
  const own = await train();
  assert.ok(own.after.filter((weight, i) => Math.abs(weight - own.before[i]) > 1e-3).length > 100);
  await accelerate(tf);
  const { prototype } = poolkit.layer("poolkit.max(2)").constructor;
  const backward = t.mock.method(prototype, "backward");
  assertClose((await train()).after, own.after, "the weights", 1e-5);
  assert.equal(backward.mock.callCount(), 2 * 20, "poolkit gives both gradients at each step");
});

for (const backend of ["cpu", "wasm"]) {
  describe(`on the ${backend} backend`, () => {
    /** What `work` gives on the plain cpu backend, and then here with poolkit. */
    async function both(work) {
      restore(tf);
      await tf.setBackend("cpu");
      const expected = work();
      await accelerate(tf);
      await tf.setBackend(backend);
      return [work(), expected];
    }

    test("outputs and gradients are the cpu backend's", async () => {
      const [actual, expected] = await both(() =>
        SOUND.map(([shape, pool]) => run(pool, () => tensor(shape))),
      );
      SOUND.forEach(([, pool], i) => assertSameRun(actual[i], expected[i], String(pool)));
    });

    test("NaN, ties and negative cells follow the cpu backend", async () => {
      const cells = [NaN, -1, -3, -3, -2, -4, -3, -3, 1, NaN, 5, 5, 2, 0, -Infinity, 5];
      for (const op of ["maxPool", "avgPool"]) {
        const work = () =>
          run(
            (x) => tf[op](x, 2, 2, "valid"),
            () => tf.tensor(cells, [1, 4, 4, 1]),
          );
        assertSameRun(...(await both(work)), op);
      }
    });

    test("maxPoolWithArgmax and integers follow the cpu backend", async () => {
      const [actual, expected] = await both(() => {
        const x = tensor([2, 5, 6, 3]);
        const whole = tf.cast(tf.mul(x, 1000), "int32");
        const results = [
          [x, false],
          [x, true],
          [whole, false],
        ].flatMap(([cells, includeBatch]) =>
          Object.values(tf.maxPoolWithArgmax(cells, 3, 2, "same", includeBatch)),
        );
        return [...results, tf.maxPool(whole, 2, 1, "same")].map((y) => [
          y.dtype,
          y.shape,
          [...y.dataSync()],
        ]);
      });
      assert.deepEqual(actual, expected);
    });

    test("the defects are gone", async () => {
      for (const [op, shape, values] of DEFECTIVE) {
        const text = `tfjs.${op}(${JSON.stringify(values).slice(1, -1)})`;
        const layer = poolkit.layer(text);
        const x = random(tf.util.sizeFromShape(shape));
        const y = layer.forward(x, shape);
        const dx = layer.backward(x, shape, random(y.data.length, 2)).data;
        await accelerate(tf);
        await tf.setBackend(backend);
        const actual = run(
          (cells) => tf[op](cells, ...values),
          () => tensor(shape),
        );
        assertSameRun(actual, { shape: y.shape, y: y.data, dx }, text);
      }
    });

    test("no tensor leaks, even from a refusal", async () => {
      await accelerate(tf);
      await tf.setBackend(backend);
      const x = tensor([1, 4, 4, 1]);
      const held = tf.backend().numDataIds();
      tf.tidy(
        () =>
          void run(
            (cells) => tf.maxPool(cells, 2, 2, "same"),
            () => x,
          ),
      );
      assert.throws(() => tf.maxPool(x, 9, 1, "valid"), {
        name: "PoolkitError",
        message: /^tfjs\.maxPool: /,
      });
      const attrs = { filterSize: 2, strides: 2, pad: "same" };
      assert.throws(
        () => tf.engine().runKernel(tf.AvgPoolGrad, { dy: x, input: x }, attrs),
        /dy has 16 cells/,
      );
      assert.equal(tf.backend().numDataIds(), held);
    });

    test("a result is right when the backend's memory grows for it", async () => {
      await accelerate(tf);
      await tf.setBackend(backend);
      const y = tf.maxPool(tf.tensor([7], [1, 1, 1, 1]), 1, 1, 1300);
      assert.equal(y.dataSync()[(y.size - 1) / 2], 7);
      y.dispose();
    });
  });
}

test("restore undoes accelerate, however often that was called", async () => {
  const kernels = () => ["cpu", "wasm"].flatMap((name) => tf.getKernelsForBackend(name));
  const own = new Set(kernels());
  await Promise.all([accelerate(tf), accelerate(tf)]);
  assert.equal(kernels().filter((kernel) => !own.has(kernel)).length, 18);
  restore(tf);
  assert.deepEqual(new Set(kernels()), own);
  await tf.setBackend("wasm");
  assert.deepEqual(
    tf.maxPool(tf.tensor([1, 2, 4, 3], [2, 2, 1]), 2, 2, "valid").dataSync(),
    Float32Array.of(4),
  );
});

test("other types stay with TensorFlow.js", async () => {
  await accelerate(tf);
  await tf.setBackend("cpu");
  const flags = tf.tensor([true, false, false, false], [2, 2, 1]);
  assert.deepEqual(tf.maxPool(flags, [1, 2], 1, "valid").dataSync(), Uint8Array.of(1, 0));
});

test("accelerate says so if there is no backend to speed up", async () => {
  await assert.rejects(accelerate({ getKernel: () => undefined }), /import .* backend before/);
});
