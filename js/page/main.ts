// The form's fields are the page's whole state, and the address holds a copy of them.
import { type Layer, load } from "../src/index.js";
import { byId, listItems, messageOf, showingErrors } from "./dom.js";
import { drawPicture, drawPooled, readPicture } from "./picture.js";
import { drawTranslations } from "./translations.js";
import { drawWindows } from "./windows.js";

const poolkit = await load().catch((error: unknown) => {
  byId("error").textContent = messageOf(error);
  throw error;
});

const field = (id: string) => byId(id) as HTMLTextAreaElement;
const fields = { layer: field("layer"), other: field("other"), shape: field("shape") };
let picture: ImageData | undefined;
/** Each layer that takes the shape, with its axis order. */
let drawn: [Layer, string][] = [];

function parse(from: HTMLTextAreaElement, label: string): Layer {
  try {
    return poolkit.layer(from.value);
  } catch (error) {
    throw new Error(`${label}: ${messageOf(error)}`, { cause: error });
  }
}

function drawOne(layer: Layer, shape: string): void {
  const report = layer.explain(shape);
  const { input_shape, output_shape, axis_order } = report;
  byId("verdict").textContent =
    `${input_shape.join("×")} as ${axis_order} gives ${output_shape.join("×")}.`;
  byId("reasons").replaceChildren(...listItems(report.defects));
  byId("report").textContent = String(report);
  drawWindows([layer.name], layer.grid(shape));
  drawn = [[layer, axis_order]];
}

function drawTwo(layer: Layer, other: Layer, shape: string): void {
  const report = layer.diff(other, shape);
  const { first, second, differing_outputs: differing, shared_outputs: shared } = report;
  byId("verdict").textContent = report.same
    ? "The layers give the same outputs."
    : differing > 0
      ? `The layers differ at ${String(differing)} of the ${String(shared)} outputs that both have in each plane.`
      : "The layers give different shapes.";
  byId("reasons").replaceChildren(...listItems([...report.differences, ...report.notes]));
  const reports = [report, layer.explain(shape), other.explain(second.input_shape)];
  byId("report").textContent = reports.join("\n");
  drawWindows([layer.name, other.name], layer.grid(shape, other));
  drawn = [
    [layer, first.axis_order],
    [other, second.axis_order],
  ];
}

function drawPictures(): void {
  if (!picture) return;
  const original = picture;
  const figures = byId("pictures");
  figures.replaceChildren(drawPicture(original, "as given"));
  showingErrors("picture-error", () => {
    for (const [layer, order] of drawn) figures.append(drawPooled(original, layer, order));
  });
}

function draw(): void {
  const shape = fields.shape.value;
  byId("windows").hidden = byId("translations").hidden = true;
  byId("dialects").replaceChildren();
  drawn = [];
  showingErrors("error", () => {
    const layer = parse(fields.layer, "Layer");
    // A translation can do with a shape that is too vague to draw.
    showingErrors("translation-error", () => {
      drawTranslations(layer, shape);
      byId("translations").hidden = false;
    });
    if (fields.other.value.trim()) drawTwo(layer, parse(fields.other, "Compare with"), shape);
    else drawOne(layer, shape);
    byId("windows").hidden = byId("translations").hidden = false;
  });
  drawPictures();
}

function readAddress(): void {
  const state = new URLSearchParams(location.hash.slice(1));
  for (const [name, input] of Object.entries(fields)) {
    input.value = state.has("layer") ? (state.get(name) ?? "") : input.defaultValue;
  }
  draw();
}

function writeAddress(): void {
  const state = Object.entries(fields).map(([name, input]) => [name, input.value]);
  history.replaceState(null, "", `#${String(new URLSearchParams(state))}`);
}

async function takeFile(file: File | undefined): Promise<void> {
  if (!file) return;
  try {
    picture = await readPicture(file);
    drawPictures();
  } catch (error) {
    byId("picture-error").textContent = messageOf(error);
  }
}

const chooser = byId("file") as HTMLInputElement;
chooser.onchange = () => takeFile(chooser.files?.[0]);
document.ondragover = (event) => {
  if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
};
document.ondrop = (event) => {
  const file = event.dataTransfer?.files[0];
  if (!file) return;
  event.preventDefault();
  chooser.scrollIntoView();
  void takeFile(file);
};
byId("form").oninput = () => {
  draw();
  writeAddress();
};
addEventListener("hashchange", readAddress);
byId("signatures").textContent = poolkit.layers().join("\n");
readAddress();
