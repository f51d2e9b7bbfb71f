// Draws each layer's input and outputs. Choosing an output shows its window in every layer.
import type { Grid, GridAxis, GridLayer } from "../src/index.js";
import { byId, element } from "./dom.js";

/** The height of a 1-D pooling. */
const ONE_ROW: GridAxis = { positions: [0], cells: "=", outputs: [0], taps: ["#"] };
const MOST_ROOMY_COLUMNS = 16;
const ARROWS: Partial<Record<string, [number, number]>> = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
};

/** The depth, row and column of an output. */
type Place = [number, number, number];

/** The indices of `numbers`, with -1 wherever some are left out. */
function slots(numbers: number[]): number[] {
  return numbers.flatMap((number, i) =>
    i > 0 && number !== (numbers[i - 1] ?? 0) + 1 ? [-1, i] : i,
  );
}

function table(rows: number[], columns: number[], draw: (row: number, column: number) => Node) {
  const across = slots(columns);
  const items = slots(rows).flatMap((row) =>
    across.map((column) =>
      row < 0 || column < 0 ? element("b", { ariaHidden: "true" }, "·") : draw(row, column),
    ),
  );
  const grid = element("div", { className: "grid" }, ...items);
  grid.style.gridTemplateColumns = `repeat(${String(across.length)}, auto)`;
  return grid;
}

function classOf(cell: string, tap: string): string {
  const kind = cell.includes(" ")
    ? ""
    : cell.includes(".")
      ? "padding"
      : cell.includes("x")
        ? "unread"
        : "cell";
  return `${kind} ${tap.includes(" ") ? "" : tap === "##" ? "tap" : "off"}`;
}

function drawInput(rows: GridAxis, columns: GridAxis, row: number, column: number): HTMLElement {
  const down = rows.taps[rows.outputs.indexOf(row)];
  const across = columns.taps[columns.outputs.indexOf(column)];
  const grid = table(rows.positions, columns.positions, (r, c) => {
    const tap = down && across ? down.charAt(r) + across.charAt(c) : " ";
    return element("i", {
      className: classOf(rows.cells.charAt(r) + columns.cells.charAt(c), tap),
    });
  });
  grid.classList.toggle("crowded", columns.positions.length > MOST_ROOMY_COLUMNS);
  return Object.assign(grid, { role: "img", ariaLabel: "The input, with the chosen window" });
}

function drawLayer(name: string, layer: GridLayer, depth: number, choose: (place: Place) => void) {
  const [columns = ONE_ROW, rows = ONE_ROW, depths = ONE_ROW] = [...layer.axes].reverse();
  const plane = depths.outputs.indexOf(depth);
  const buttons = new Map<string, HTMLButtonElement>();
  const outputs = table(plane < 0 ? [] : rows.outputs, columns.outputs, (r, c) => {
    const place: Place = [depth, rows.outputs[r] ?? 0, columns.outputs[c] ?? 0];
    const { divisor, differs } =
      layer.outputs[(plane * rows.outputs.length + r) * columns.outputs.length + c] ?? {};
    const shown = typeof divisor === "number" ? String(Number(divisor.toPrecision(4))) : divisor;
    const title =
      `output [${place.slice(-layer.axes.length).join(", ")}]` +
      (divisor === undefined ? "" : `, divisor ${String(divisor)}`) +
      (differs ? ", differs" : "");
    const className = differs ? "differs" : "";
    const button = element("button", { title, ariaLabel: title, className }, shown ?? "");
    button.onclick =
      button.onfocus =
      button.onpointerenter =
        () => {
          choose(place);
        };
    button.onkeydown = (event) => {
      const step = ARROWS[event.key];
      if (!step) return;
      event.preventDefault();
      buttons.get([depth, rows.outputs[r + step[0]], columns.outputs[c + step[1]]].join())?.focus();
    };
    buttons.set(place.join(), button);
    return button;
  });

  const input = element("div", {});
  const divides = layer.outputs[0]?.divisor !== undefined;
  const legend = buttons.size === 0 ? "No outputs" : divides ? "Outputs and divisors" : "Outputs";
  const note = element("small", {});
  const figure = element(
    "figure",
    {},
    element("figcaption", {}, element("h3", {}, name), note),
    element(
      "div",
      { className: "pair" },
      input,
      element("div", {}, element("small", {}, legend), outputs),
    ),
  );
  const show = (place: Place) => {
    const chosen = buttons.get(place.join());
    // Tab stops once in each grid, and the arrow keys move within it.
    const stop = chosen ?? [...buttons.values()][0];
    for (const button of buttons.values()) {
      button.ariaPressed = String(button === chosen);
      button.tabIndex = button === stop ? 0 : -1;
    }
    note.textContent = chosen?.title ?? "no such output";
    input.replaceChildren(
      element("small", {}, "Input"),
      drawInput(rows, columns, place[1], place[2]),
    );
    if (depths !== ONE_ROW) {
      input.append(element("small", {}, "Its depth"), drawInput(ONE_ROW, depths, 0, depth));
    }
  };
  return { figure, show };
}

export function drawWindows(names: string[], { layers }: Grid): void {
  const select = byId("depth") as HTMLSelectElement;
  const depths = new Set(layers.flatMap(({ axes }) => axes.at(-3)?.outputs ?? []));
  select.replaceChildren(...[...depths].sort((a, b) => a - b).map((d) => new Option(String(d))));
  byId("depth-choice").hidden = depths.size === 0;
  const draw = () => {
    const depth = Number(select.value);
    const choose = (place: Place) => {
      for (const { show } of drawn) show(place);
    };
    const drawn = layers.map((layer, i) => drawLayer(names[i] ?? "", layer, depth, choose));
    byId("grids").replaceChildren(...drawn.map(({ figure }) => figure));
    choose([depth, 0, 0]);
  };
  select.onchange = draw;
  draw();
}
