// The most recently used plans. Holding them here spares layers a method that frees them.
import type { Library } from "./library.js";
import { type Description, putTensor, readTensor } from "./tensors.js";

const MOST_PLANS = 64;

export interface Plan {
  address: number;
  output: Description;
}

/** Parses layer text, for the length of the library's current scope. */
export function putLayer(library: Library, text: string): number {
  const { c } = library;
  return library.own(c.parse(library.putText(text, "the layer")), c.poolkit_layer_free);
}

export class Plans {
  readonly #library: Library;
  readonly #held = new Map<string, Plan>();

  constructor(library: Library) {
    this.#library = library;
  }

  get(text: string, input: Description): Plan {
    const key = `${input.dtype} ${input.shape.join()} ${text}`;
    const plan = this.#held.get(key) ?? this.#make(text, input);
    this.#held.delete(key);
    this.#held.set(key, plan);
    for (const [oldest, { address }] of this.#held) {
      if (this.#held.size <= MOST_PLANS) break;
      this.#held.delete(oldest);
      this.#library.c.poolkit_plan_free(address);
    }
    return plan;
  }

  #make(text: string, input: Description): Plan {
    const library = this.#library;
    return library.scoped(() => {
      const { c } = library;
      const address = library.check(c.plan(putLayer(library, text), putTensor(library, input)));
      return { address, output: readTensor(library, c.output(address)) };
    });
  }
}
