// Typed arrays and shapes, as the C library's tensors.
import { kindOf, type Library, PoolkitError } from "./library.js";

const ARRAYS = {
  float32: Float32Array,
  float64: Float64Array,
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
};

export type Dtype = keyof typeof ARRAYS;

/** An array's cells, in row-major order. */
export type Cells =
  | Float32Array
  | Float64Array
  | Int8Array
  | Uint8Array
  | Uint8ClampedArray
  | Int16Array
  | Uint16Array
  | Int32Array
  | Uint32Array
  | BigInt64Array
  | BigUint64Array;

export type Shape = readonly number[];

/** For reports: sizes, where null is unknown, or text such as "1x3x224x224". */
export type LooseShape = readonly (number | null)[] | string;

export interface Description {
  dtype: Dtype;
  shape: Shape;
}

const DTYPES = new Map(Object.entries(ARRAYS).map(([dtype, type]) => [type.name, dtype as Dtype]));
DTYPES.set("Uint8ClampedArray", "uint8");

export function dtypeOf(cells: Cells, role: string): Dtype {
  const dtype = DTYPES.get(kindOf(cells));
  if (!dtype) {
    throw new PoolkitError(
      `${role} must be a typed array such as Float32Array, not ${kindOf(cells)}`,
    );
  }
  return dtype;
}

export function countOf(shape: Shape): number {
  return shape.reduce((count, size) => count * size, 1);
}

export function byteLengthOf({ dtype, shape }: Description): number {
  return countOf(shape) * ARRAYS[dtype].BYTES_PER_ELEMENT;
}

export function checkShape(shape: Shape): Shape {
  if (kindOf(shape) !== "Array") {
    throw new PoolkitError(`the shape must be an array of sizes, not ${kindOf(shape)}`);
  }
  for (const [axis, size] of shape.entries()) {
    if (!Number.isSafeInteger(size)) {
      const given = typeof size === "number" ? String(size) : `a ${kindOf(size)}`;
      throw new PoolkitError(
        `size ${String(axis)} of the shape is ${given}; it must be an integer`,
      );
    }
  }
  return shape;
}

export function checkCells(cells: Cells, role: string, { dtype, shape }: Description): void {
  if (dtypeOf(cells, role) !== dtype) {
    throw new PoolkitError(`${role} must be ${ARRAYS[dtype].name}, not ${kindOf(cells)}`);
  }
  if (cells.length !== countOf(shape)) {
    throw new PoolkitError(
      `${role} has ${String(cells.length)} cells, but its shape [${shape.join(", ")}] has ${String(countOf(shape))}`,
    );
  }
}

/** Copies cells out of the library's memory, so that its growth cannot invalidate them. */
export function takeCells(library: Library, address: number, tensor: Description): Cells {
  const { buffer } = new Uint8Array(library.bytes(address, byteLengthOf(tensor)));
  return new ARRAYS[tensor.dtype](buffer);
}

export function putTensor(library: Library, { dtype, shape }: Description): number {
  const { c } = library;
  const sizes = library.put(BigInt64Array.from(shape, BigInt));
  return library.own(c.tensor(library.putText(dtype, "the type"), sizes, shape.length), c.free);
}

/** Only a translation can leave sizes unknown. Elsewhere an unknown batch size is 1. */
export function putLooseShape(library: Library, shape: LooseShape, unknowns: boolean): number {
  const { c } = library;
  const text =
    typeof shape === "string" || kindOf(shape) !== "Array"
      ? shape
      : `[${shape.map(String).join(", ")}]`;
  return library.own(c.read_shape(library.putText(text, "the shape"), Number(unknowns)), c.free);
}

export function readTensor(library: Library, tensor: number): Description {
  const { c } = library;
  const sizes = takeCells(library, c.tensor_shape(tensor), {
    dtype: "int64",
    shape: [c.tensor_rank(tensor)],
  });
  return {
    dtype: library.text(c.tensor_dtype(tensor)) as Dtype,
    shape: Array.from(sizes as BigInt64Array, Number),
  };
}
