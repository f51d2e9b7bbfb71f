// Exact, fast pooling, as each framework does it.
import { Layer } from "./layer.js";
import { Library, type Source } from "./library.js";
import { Plans } from "./plans.js";

export type { Layer, Result } from "./layer.js";
export { PoolkitError, type Source } from "./library.js";
export type * from "./reports.js";
export type { Cells, Dtype, LooseShape, Shape } from "./tensors.js";

export interface Poolkit {
  readonly version: string;
  /** Parses layer text, such as "tfjs.avgPool(3, 2, 'same')". */
  readonly layer: (text: string) => Layer;
  /** The signature of every known layer. */
  readonly layers: () => string[];
}

function signatures(library: Library): string[] {
  const found: string[] = [];
  const write = library.c.poolkit_layer_signature;
  for (let length; (length = write(found.length, 0, 0));) {
    const buffer = library.allocate(length + 1);
    write(found.length, buffer, length + 1);
    found.push(library.text(buffer));
  }
  return found;
}

/** Starts the library. Each call gives one with its own memory, so keep it for later calls. */
export async function load(source?: Source): Promise<Poolkit> {
  const library = await Library.load(source ?? new URL("poolkit.wasm", import.meta.url));
  const plans = new Plans(library);
  return {
    version: library.text(library.c.poolkit_version()),
    layer: (text) => new Layer(library, plans, text),
    layers: () => library.scoped(() => signatures(library)),
  };
}
