import { bytesOf, type Library } from "./library.js";
import { type Plan, type Plans, putLayer } from "./plans.js";
import type {
  Difference,
  Explanation,
  Grid,
  Report,
  Translation,
  Translations,
} from "./reports.js";
import {
  byteLengthOf,
  type Cells,
  checkCells,
  checkShape,
  type Description,
  type Dtype,
  dtypeOf,
  type LooseShape,
  putLooseShape,
  type Shape,
  takeCells,
} from "./tensors.js";

/** A result. It is the caller's own: no later call changes it. */
export interface Result<Data extends Cells = Cells> {
  data: Data;
  shape: number[];
}

type Floats = Float32Array | Float64Array;

/** Floats keep their type. That of an integer result depends on the layer. */
type Pooled<X extends Cells> = X extends Float32Array
  ? Float32Array
  : X extends Float64Array
    ? Float64Array
    : Cells;

/** A pooling as a framework spells it. It is immutable, and there is nothing to free. */
export class Layer {
  /** Such as "tfjs.avgPool". */
  readonly name: string;
  /** Names every argument, and parses to an equal layer. Equal layers have the same text. */
  readonly text: string;
  readonly #library: Library;
  readonly #plans: Plans;

  /** Use `Poolkit.layer`. */
  constructor(library: Library, plans: Plans, text: string) {
    this.#library = library;
    this.#plans = plans;
    [this.name, this.text] = library.scoped(() => {
      const { c } = library;
      const layer = putLayer(library, text);
      return [library.text(c.poolkit_layer_name(layer)), library.text(c.poolkit_layer_text(layer))];
    });
    Object.freeze(this);
  }

  toString(): string {
    return this.text;
  }

  outputShape(shape: Shape, dtype: Dtype = "float32"): number[] {
    return [...this.#plans.get(this.text, { dtype, shape: checkShape(shape) }).output.shape];
  }

  /** Pools `x`, into `out` if it is given. */
  forward<X extends Cells>(x: X, shape: Shape, out?: Pooled<X>): Result<Pooled<X>> {
    return this.#run(x, shape, (library, { address, output }) => {
      if (out !== undefined) checkCells(out, "out", output);
      const y = library.allocate(byteLengthOf(output));
      library.check(library.c.forward(address, library.put(x), y));
      return this.#result<Pooled<X>>(y, output, out);
    });
  }

  /** For max and min: also which cell won, numbered as the framework does, or -1 if none did. */
  withIndices<X extends Cells>(x: X, shape: Shape): Result<Pooled<X>> & { indices: Int32Array } {
    return this.#run(x, shape, (library, { address, output }) => {
      const y = library.allocate(byteLengthOf(output));
      const indices = library.allocate(byteLengthOf({ ...output, dtype: "int64" }));
      library.check(library.c.forward_indices(address, library.put(x), y, indices));
      return {
        ...this.#result<Pooled<X>>(y, output),
        indices: takeCells(library, indices, { ...output, dtype: "int32" }) as Int32Array,
      };
    });
  }

  /** The gradient of `x`, given that of the output. */
  backward<X extends Floats>(
    x: X,
    shape: Shape,
    dy: Pooled<X>,
    out?: Pooled<X>,
  ): Result<Pooled<X>> {
    return this.#run(x, shape, (library, { address, output }, input) => {
      const { c } = library;
      checkCells(dy, "dy", output);
      if (out !== undefined) checkCells(out, "out", input);
      const dx = library.allocate(byteLengthOf(input));
      const cells = c.backward_reads_x(address) ? library.put(x) : 0;
      library.check(c.backward(address, cells, library.put(dy), dx));
      return this.#result<Pooled<X>>(dx, input, out);
    });
  }

  /** Where the windows lie, the layer's rules, and the defects that its framework would hit. */
  explain(shape: LooseShape): Report<Explanation> {
    return this.#report(shape, false, this.#library.c.explain);
  }

  /** The equal layer in a dialect such as "torch", or in "all"; failing that, a recipe. */
  translate(to: "all", shape: LooseShape): Report<Translations>;
  translate(to: string, shape: LooseShape): Report<Translation>;
  translate(to: string, shape: LooseShape): Report<Translation | Translations> {
    const library = this.#library;
    return this.#report(shape, true, (layer, input) =>
      library.c.translate(layer, library.putText(to, "the dialect"), input),
    );
  }

  /** Which outputs differ, and why. The shape is in this layer's axis order. */
  diff(other: Layer | string, shape: LooseShape): Report<Difference> {
    return this.#report(shape, false, (layer, input) =>
      this.#library.c.diff(layer, this.#put(other), input),
    );
  }

  /** What it takes to draw this layer's windows, alone or beside another's. */
  grid(shape: LooseShape, other?: Layer | string): Grid {
    return this.#report<Grid>(shape, false, (layer, input) =>
      this.#library.c.grid(layer, other === undefined ? 0 : this.#put(other), input),
    );
  }

  #put(layer: Layer | string): number {
    return putLayer(this.#library, layer instanceof Layer ? layer.text : layer);
  }

  #run<T>(
    x: Cells,
    shape: Shape,
    work: (library: Library, plan: Plan, input: Description) => T,
  ): T {
    const input = { dtype: dtypeOf(x, "x"), shape: checkShape(shape) };
    const plan = this.#plans.get(this.text, input);
    checkCells(x, "x", input);
    return this.#library.scoped(() => work(this.#library, plan, input));
  }

  #result<Data extends Cells>(address: number, tensor: Description, out?: Data): Result<Data> {
    if (out) bytesOf(out).set(this.#library.bytes(address, out.byteLength));
    const data = out ?? (takeCells(this.#library, address, tensor) as Data);
    return { data, shape: [...tensor.shape] };
  }

  #report<Fields>(
    shape: LooseShape,
    unknowns: boolean,
    write: (layer: number, input: number) => number,
  ): Report<Fields> {
    const library = this.#library;
    return library.scoped(() => {
      const { c } = library;
      const written = write(this.#put(this), putLooseShape(library, shape, unknowns));
      const report = library.own(written, c.poolkit_report_free);
      const text = library.text(c.report_text(report));
      const fields = JSON.parse(library.text(c.report_json(report))) as Report<Fields>;
      return Object.defineProperty(fields, "toString", { value: () => text });
    });
  }
}
