// What the tests and the benchmark share.
import "@tensorflow/tfjs-backend-cpu";
import "@tensorflow/tfjs-backend-wasm";
import core from "@tensorflow/tfjs-core";

core.enableProdMode();
export const tf = core;

/** The same numbers from -1 to 1 on every run. */
export function random(count, seed = 1) {
  return Float32Array.from({ length: count }, () => {
    seed = (Math.imul(seed, 1664525) + 1013904223) | 0;
    return seed / 2 ** 31;
  });
}
