// The main fields of the C library's JSON reports, under its own names.

/** What `poolkit --json` prints. As a string, it is the command's text. */
export type Report<Fields> = Fields & Record<string, unknown> & { toString(): string };

interface Shapes {
  layer: string;
  /** Such as "NCHW". */
  axis_order: string;
  input_shape: number[];
  output_shape: number[];
}

export interface Explanation extends Shapes {
  reduction: string;
  /** False if the real framework would refuse this input or get its output wrong. */
  forward_works: boolean;
  defects: string[];
  notes: string[];
  axes: {
    axis: number;
    input: number;
    output: number;
    /** Null, like `stride`, for adaptive bins. */
    window: number | null;
    stride: number | null;
    dilation: number;
    pad_before: number;
    pad_after: number;
  }[];
}

export interface Translation {
  dialect: string;
  /** Whether one layer is equal. If not, `layer` and `code` are null. */
  exact: boolean;
  any_size: boolean;
  layer: string | null;
  code: string | null;
  /** Source that defines pool(x) in the target framework. */
  function: string | null;
  axis_order: string;
  input_shape: (number | null)[];
  recipe: ({ op: string } & Record<string, unknown>)[] | null;
  differences: string[];
}

export interface Translations {
  exact: boolean;
  translations: Translation[];
}

export interface Difference {
  same: boolean;
  first: Shapes;
  second: Shapes;
  shared_outputs: number;
  differing_outputs: number;
  differences: string[];
  notes: string[];
}

/** One pooled axis. Of a long one, only the positions and outputs near its ends are listed. */
export interface GridAxis {
  positions: number[];
  /** For each position: "=" a cell, "x" an unread cell, "." padding, " " nothing. */
  cells: string;
  outputs: number[];
  /** For each output and position: "#" a tap on a cell, "o" a tap off the cells, " " no tap. */
  taps: string[];
}

export interface GridLayer {
  axes: GridAxis[];
  /** For each combination of the listed outputs, in row-major order. */
  outputs: { divisor?: number | string; differs: boolean }[];
}

export interface Grid {
  layers: GridLayer[];
}
