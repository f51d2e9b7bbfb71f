// A user's program, which must pass tsc with the package's declarations and TensorFlow.js's.
import * as tf from "@tensorflow/tfjs-core";
import { load } from "poolkit";
import { accelerate, restore } from "poolkit/tfjs";

await accelerate(tf);
restore(tf);

const layer = (await load()).layer("tfjs.avgPool(3, 2, 'same')");
const x = new Float32Array(16);
const { data, shape } = layer.forward(x, [1, 4, 4, 1]);
export const tensor = tf.tensor(data, shape);
export const dx = layer.backward(x, [1, 4, 4, 1], data).data satisfies Float32Array;
export const code = layer.translate("torch", [null, 4, 4, 1]).code satisfies string | null;
export const count = layer.translate("all", "1x4x4x1").translations.length satisfies number;

// @ts-expect-error A plain array has no element type.
layer.forward([1, 2, 3, 4], [1, 2, 2, 1]);
// @ts-expect-error Integers have no gradient.
layer.backward(new Int8Array(16), [1, 4, 4, 1], data);
