// The C library in WebAssembly: loading it, and passing text and arrays to and from it.

/** Every refusal. The message names the argument, its value and the rule. */
export class PoolkitError extends Error {
  override name = "PoolkitError";
}

/** Where poolkit.wasm is, its bytes, or the module compiled from them. */
export type Source = string | URL | BufferSource | WebAssembly.Module;

type Call = (...values: number[]) => number;

/** What binding.c and CMakeLists.txt export. */
type Functions = Record<
  | "_initialize"
  | "memalign"
  | "free"
  | "last_error"
  | "parse"
  | "read_shape"
  | "tensor"
  | "plan"
  | "output"
  | "tensor_dtype"
  | "tensor_rank"
  | "tensor_shape"
  | "forward"
  | "forward_indices"
  | "backward"
  | "backward_reads_x"
  | "explain"
  | "translate"
  | "diff"
  | "grid"
  | "report_text"
  | "report_json"
  | "poolkit_version"
  | "poolkit_layer_name"
  | "poolkit_layer_text"
  | "poolkit_layer_signature"
  | "poolkit_layer_free"
  | "poolkit_plan_free"
  | "poolkit_report_free",
  Call
>;

const ADDRESSABLE_BYTES = 2 ** 32;
const CACHE_LINE_BYTES = 64;

async function read(url: string | URL): Promise<BufferSource> {
  if (String(url).startsWith("file:")) {
    // In a variable, so that bundlers for the browser leave it alone.
    const name = "node:fs/promises";
    const files = (await import(/* webpackIgnore: true */ /* @vite-ignore */ name)) as {
      readFile(url: URL): Promise<BufferSource>;
    };
    return files.readFile(new URL(url));
  }
  const response = await fetch(url);
  if (!response.ok) {
    throw new PoolkitError(`could not load ${String(url)}: status ${String(response.status)}`);
  }
  return response.arrayBuffer();
}

export class Library {
  readonly c: Functions;
  readonly #memory: WebAssembly.Memory;
  readonly #cleanups: (() => void)[] = [];

  private constructor({ exports }: WebAssembly.Instance) {
    this.c = exports as Functions;
    this.#memory = exports.memory as WebAssembly.Memory;
    this.c._initialize();
  }

  static async load(source: Source): Promise<Library> {
    const module =
      source instanceof WebAssembly.Module
        ? source
        : await WebAssembly.compile(
            typeof source === "string" || source instanceof URL ? await read(source) : source,
          );
    const imports = { env: { emscripten_notify_memory_growth: () => undefined } };
    return new Library(await WebAssembly.instantiate(module, imports));
  }

  /** Runs `work`, and then frees whatever it took with `own`, `allocate` or `put`. */
  scoped<T>(work: () => T): T {
    const depth = this.#cleanups.length;
    try {
      return work();
    } finally {
      for (const cleanup of this.#cleanups.splice(depth)) cleanup();
    }
  }

  /** Passes on what a C function gave, or throws its message if it failed. */
  check(result: number): number {
    if (!result) throw new PoolkitError(this.text(this.c.last_error()));
    return result;
  }

  own(result: number, free: Call): number {
    const address = this.check(result);
    this.#cleanups.push(() => free(address));
    return address;
  }

  allocate(bytes: number): number {
    const address = bytes < ADDRESSABLE_BYTES ? this.c.memalign(CACHE_LINE_BYTES, bytes) : 0;
    if (!address) {
      throw new PoolkitError(
        `could not allocate ${String(bytes)} bytes; WebAssembly has at most 4 GiB for a call's arrays`,
      );
    }
    return this.own(address, this.c.free);
  }

  /** A view of the library's memory, which is good only until the next call into it. */
  bytes(address: number, length?: number): Uint8Array<ArrayBuffer> {
    return new Uint8Array(this.#memory.buffer, address >>> 0, length);
  }

  put(array: ArrayBufferView): number {
    const address = this.allocate(array.byteLength);
    this.bytes(address, array.byteLength).set(bytesOf(array));
    return address;
  }

  putText(text: unknown, role: string): number {
    if (typeof text !== "string") {
      throw new PoolkitError(`${role} must be a string, not ${kindOf(text)}`);
    }
    if (text.includes("\0")) throw new PoolkitError(`${role} holds a NUL character`);
    return this.put(new TextEncoder().encode(`${text}\0`));
  }

  text(address: number): string {
    const rest = this.bytes(address);
    return new TextDecoder().decode(rest.subarray(0, rest.indexOf(0)));
  }
}

export function bytesOf(array: ArrayBufferView): Uint8Array {
  return new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
}

/** Such as "Float32Array". Unlike instanceof, it holds for values from another frame. */
export function kindOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}
