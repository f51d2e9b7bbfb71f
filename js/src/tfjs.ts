// poolkit's kernels for TensorFlow.js's cpu and wasm backends.
import { type Layer, load, type Poolkit, PoolkitError, type Source } from "./index.js";

interface KernelConfig {
  kernelName: string;
  backendName: string;
  kernelFunc: unknown;
}

/** The part of `@tensorflow/tfjs` or `@tensorflow/tfjs-core` that is used. */
export interface TensorFlow {
  getKernel(kernelName: string, backendName: string): KernelConfig | undefined;
  registerKernel(config: KernelConfig): void;
  unregisterKernel(kernelName: string, backendName: string): void;
}

type Values = Float32Array | Int32Array;

interface TensorInfo {
  dataId: object;
  shape: number[];
  dtype: string;
}

interface Backend {
  readSync(dataId: object): Values;
  write(values: Values | null, shape: number[], dtype: string): object;
  disposeData(dataId: object): boolean;
  /** Only the wasm backend has this. Its view is good until that backend next allocates. */
  typedArrayFromHeap?(tensor: TensorInfo): Values;
}

interface Call {
  inputs: { x?: TensorInfo; input?: TensorInfo; dy?: TensorInfo };
  attrs: Record<string, unknown>;
  backend: Backend;
}

type Kernel = (call: Call) => TensorInfo | TensorInfo[];

type Parse = Poolkit["layer"];

const MOST_LAYERS = 256;
const BACKENDS = ["cpu", "wasm"];

/** Each kernel, and the layer that it runs or gives the gradient of. */
const LAYERS = {
  MaxPool: "maxPool",
  AvgPool: "avgPool",
  MaxPool3D: "maxPool3d",
  AvgPool3D: "avgPool3d",
  MaxPoolWithArgmax: "maxPoolWithArgmax",
  MaxPoolGrad: "maxPool",
  AvgPoolGrad: "avgPool",
  MaxPool3DGrad: "maxPool3d",
  AvgPool3DGrad: "avgPool3d",
};

/** For each kernel of poolkit's, the one that it replaced. */
const replaced = new WeakMap<KernelConfig, KernelConfig>();

/** Parsing would take as long as a small pooling. */
function remembering(poolkit: Poolkit): Parse {
  const layers = new Map<string, Layer>();
  return (text) => {
    if (layers.size > MOST_LAYERS) layers.clear();
    const layer = layers.get(text) ?? poolkit.layer(text);
    layers.set(text, layer);
    return layer;
  };
}

function layerOf(parse: Parse, name: string, attrs: Call["attrs"]): Layer {
  const last = attrs.dimRoundingMode ?? attrs.includeBatchInIndex;
  const values = JSON.stringify([attrs.filterSize, attrs.strides, attrs.pad, last]);
  return parse(`tfjs.${name}(${values.slice(1, -1)})`);
}

/** TensorFlow.js gives 2-D gradients no dimRoundingMode, but the shape of dy shows what it was. */
function layerOfGradient(parse: Parse, name: string, { inputs, attrs }: Call): Layer {
  const { input, dy } = inputs as Required<Call["inputs"]>;
  const fits = (layer: Layer) => layer.outputShape(input.shape).join() === dy.shape.join();
  if (typeof attrs.pad !== "string" && !attrs.dimRoundingMode) {
    for (const dimRoundingMode of ["ceil", "round"]) {
      const layer = layerOf(parse, name, { ...attrs, dimRoundingMode });
      if (fits(layer)) return layer;
    }
  }
  return layerOf(parse, name, attrs);
}

function cellsOf(backend: Backend, tensor: TensorInfo): Values {
  return backend.typedArrayFromHeap?.(tensor) ?? backend.readSync(tensor.dataId);
}

function store(
  backend: Backend,
  values: Values | null,
  shape: number[],
  dtype: string,
): TensorInfo {
  return { dataId: backend.write(values, shape, dtype), shape, dtype };
}

/** The wasm backend's result goes straight into its memory, which saves a copy. */
function produce(
  backend: Backend,
  shape: number[],
  dtype: string,
  compute: (out?: Values) => Values,
): TensorInfo {
  if (!backend.typedArrayFromHeap) return store(backend, compute(), shape, dtype);
  const result = store(backend, null, shape, dtype);
  try {
    compute(cellsOf(backend, result));
  } catch (error) {
    backend.disposeData(result.dataId);
    throw error;
  }
  return result;
}

function kernelOf(parse: Parse, name: string, original: Kernel): Kernel {
  const takesIntegers = name === LAYERS.MaxPool || name === LAYERS.MaxPoolWithArgmax;
  return (call) => {
    const { backend, attrs, inputs } = call;
    const { dy } = inputs;
    const x = inputs.x ?? inputs.input;
    if (dy && x?.dtype === "float32" && dy.dtype === "float32") {
      const layer = layerOfGradient(parse, name, call);
      const floats = (tensor: TensorInfo) => cellsOf(backend, tensor) as Float32Array;
      return produce(
        backend,
        x.shape,
        x.dtype,
        (out) => layer.backward(floats(x), x.shape, floats(dy), out as Float32Array).data,
      );
    }
    if (dy || !(x?.dtype === "float32" || (x?.dtype === "int32" && takesIntegers))) {
      return original(call);
    }
    const layer = layerOf(parse, name, attrs);
    if (name === LAYERS.MaxPoolWithArgmax) {
      const { data, indices, shape } = layer.withIndices(cellsOf(backend, x), x.shape);
      return [
        store(backend, data as Values, shape, x.dtype),
        store(backend, indices, shape, "int32"),
      ];
    }
    return produce(
      backend,
      layer.outputShape(x.shape),
      x.dtype,
      (out) => layer.forward(cellsOf(backend, x), x.shape, out).data as Values,
    );
  };
}

function* registered(tf: TensorFlow): Generator<[KernelConfig, string]> {
  for (const backendName of BACKENDS) {
    for (const [kernelName, layerName] of Object.entries(LAYERS)) {
      const config = tf.getKernel(kernelName, backendName);
      if (config) yield [config, layerName];
    }
  }
}

function replace(tf: TensorFlow, config: KernelConfig): void {
  // Registering over another kernel would print a warning.
  tf.unregisterKernel(config.kernelName, config.backendName);
  tf.registerKernel(config);
}

/**
 * Has poolkit run every pooling and its gradient on the cpu and wasm backends. Import the backends
 * first. `source` is as for `load`.
 */
export async function accelerate(tf: TensorFlow, source?: Source): Promise<void> {
  const parse = remembering(await load(source));
  const kernels = [...registered(tf)];
  if (kernels.length === 0) {
    throw new PoolkitError("import TensorFlow.js's cpu or wasm backend before calling accelerate");
  }
  for (const [original, layerName] of kernels) {
    if (replaced.has(original)) continue;
    // The original's set-up stays, so that it works whenever it is restored.
    const kernelFunc = kernelOf(parse, layerName, original.kernelFunc as Kernel);
    const config = { ...original, kernelFunc };
    replaced.set(config, original);
    replace(tf, config);
  }
}

/** Puts TensorFlow.js's own kernels back. */
export function restore(tf: TensorFlow): void {
  for (const [config] of registered(tf)) {
    const original = replaced.get(config);
    if (original) replace(tf, original);
  }
}
