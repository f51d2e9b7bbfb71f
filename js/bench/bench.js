// Times poolkit beside TensorFlow.js, in one process on one thread.
// Usage: node js/bench/bench.js [--only NAME] [--section package|wasm|cpu]
import { readFileSync } from "node:fs";
import { parseArgs } from "node:util";

import { load } from "poolkit";
import { accelerate, restore } from "poolkit/tfjs";

import { random, tf } from "../test/support.js";

const TURNS = 5;
const TURN_MS = 12;
const { values: options } = parseArgs({
  options: { only: { type: "string", default: "" }, section: { type: "string" } },
});

// The C benchmark's model layers: those of one image, with a window, that TensorFlow.js can spell.
const rows = readFileSync(new URL("../../bench/workloads.tsv", import.meta.url), "utf8")
  .trim()
  .split("\n")
  .map((line) => line.split("\t"))
  .filter(([name, op, shape, window]) => {
    const spelled = /^(max|avg)$/.test(op) && window !== "-";
    return spelled && /^1(x\d+){3}$/.test(shape) && name.includes(options.only);
  })
  .map(([name, op, shape, window, stride, pad]) => {
    const [batch, channels, height, width] = shape.split("x").map(Number);
    const values = [Number(window), Number(stride), pad === "0" ? "valid" : "same"];
    return { name, op: `${op}Pool`, values, shape: [batch, height, width, channels] };
  });

/** The least time of one call, in milliseconds, over a short run of calls. */
function leastTime(work, fewestCalls) {
  let least = Infinity;
  const end = performance.now() + TURN_MS;
  for (let calls = 0; calls < fewestCalls || performance.now() < end; calls++) {
    const start = performance.now();
    work();
    least = Math.min(least, performance.now() - start);
  }
  return least;
}

/** The sides take turns, so that both meet the same machine. A slow one takes a single turn. */
async function race(theirs, ours) {
  const times = [Infinity, Infinity];
  for (let turn = 0; turn < TURNS; turn++) {
    restore(tf);
    if (turn === 0 || times[0] < 2 * TURN_MS)
      times[0] = Math.min(times[0], leastTime(theirs, turn ? 1 : 2));
    await accelerate(tf, module);
    times[1] = Math.min(times[1], leastTime(ours, 3));
  }
  return times;
}

const module = await WebAssembly.compile(
  readFileSync(new URL("../dist/poolkit.wasm", import.meta.url)),
);
const poolkit = await load(module);

function own({ op, values, shape }, cells) {
  const layer = poolkit.layer(`tfjs.${op}(${JSON.stringify(values).slice(1, -1)})`);
  return [
    () => tf.tidy(() => void tf[op](tf.tensor(cells, shape), ...values).dataSync()),
    () => layer.forward(cells, shape),
  ];
}

function forward({ op, values, shape }, cells) {
  const x = tf.tensor(cells, shape);
  const work = () => tf[op](x, ...values).dispose();
  return [work, work];
}

function gradient({ op, values, shape }, cells) {
  const input = tf.tensor(cells, shape);
  const output = tf[op](input, ...values);
  const [filterSize, strides, pad] = values;
  const kernel = op === "maxPool" ? tf.MaxPoolGrad : tf.AvgPoolGrad;
  const work = () =>
    tf
      .engine()
      .runKernel(kernel, { dy: output, input, output }, { filterSize, strides, pad })
      .dispose();
  return [work, work];
}

const TABLES = [
  {
    section: "package",
    title: "layer.forward, from array to array",
    backend: "wasm",
    sides: own,
    mean: 2,
    least: 1,
  },
  { section: "wasm", title: "accelerate, forward", backend: "wasm", sides: forward },
  { section: "wasm", title: "accelerate, gradient", backend: "wasm", sides: gradient, mean: 10 },
  { section: "cpu", title: "accelerate, forward", backend: "cpu", sides: forward, mean: 20 },
  { section: "cpu", title: "accelerate, gradient", backend: "cpu", sides: gradient, mean: 20 },
];

for (const { section, title, backend, sides, mean, least } of TABLES) {
  if (options.section && options.section !== section) continue;
  await tf.setBackend(backend);
  console.log(`\n${title}, against the ${backend} backend`);
  console.log(`${"".padEnd(22)}  TF.js ms  poolkit ms  speed-up`);
  const ratios = [];
  for (const row of rows) {
    tf.engine().startScope();
    const [theirs, ours] = await race(...sides(row, random(tf.util.sizeFromShape(row.shape))));
    tf.engine().endScope();
    ratios.push(theirs / ours);
    const cells = [theirs.toFixed(3).padStart(10), ours.toFixed(3).padStart(12)];
    console.log(
      `${row.name.padEnd(22)}${cells.join("")}${(theirs / ours).toFixed(2).padStart(9)}x`,
    );
  }
  const summaries = [
    [
      "geometric mean",
      Math.exp(ratios.reduce((sum, r) => sum + Math.log(r), 0) / ratios.length),
      mean,
    ],
    ["least", Math.min(...ratios), least],
  ];
  for (const [name, ratio, target] of summaries) {
    const verdict = target ? `  target ${target}x: ${ratio >= target ? "met" : "MISSED"}` : "";
    console.log(`${name.padEnd(44)}${ratio.toFixed(2).padStart(9)}x${verdict}`);
  }
}
