// Pools a picture's red, green and blue, laid out as the layer expects them.
import type { Layer } from "../src/index.js";
import { element } from "./dom.js";

const COLOURS = 3;
const TIMED_RUNS = 3;
const SHOWN_WIDTH = 300;

function canvasOf(width: number, height: number): CanvasRenderingContext2D {
  const context = element("canvas", { width, height, role: "img" }).getContext("2d");
  if (!context) throw new Error("this browser cannot draw a picture of that size");
  return context;
}

/** Transparent parts are laid over white. */
export async function readPicture(file: File): Promise<ImageData> {
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} is not a picture that this browser can read`);
  });
  const { width, height } = bitmap;
  const context = canvasOf(width, height);
  context.fillStyle = "white";
  context.fillRect(0, 0, width, height);
  context.drawImage(bitmap, 0, 0);
  bitmap.close();
  return context.getImageData(0, 0, width, height);
}

/** Calls `visit` with each colour's place in a picture's RGBA bytes and in a tensor of that order. */
function eachColour(
  picture: ImageData,
  order: string,
  visit: (byte: number, cell: number) => void,
) {
  const pixels = picture.width * picture.height;
  const [pixelPitch, colourPitch] = order.endsWith("C") ? [COLOURS, 1] : [1, pixels];
  for (let pixel = 0; pixel < pixels; pixel++) {
    for (let colour = 0; colour < COLOURS; colour++) {
      visit(4 * pixel + colour, pixel * pixelPitch + colour * colourPitch);
    }
  }
}

export function drawPicture(picture: ImageData, caption: string): HTMLElement {
  const { width, height } = picture;
  const context = canvasOf(width, height);
  context.putImageData(picture, 0, 0);
  const text = `${String(width)}×${String(height)}, ${caption}`;
  context.canvas.ariaLabel = text;
  context.canvas.classList.toggle("enlarged", width < SHOWN_WIDTH);
  return element("figure", {}, context.canvas, element("figcaption", {}, text));
}

/** `order` is the layer's axis order, such as "NCHW". */
export function drawPooled(picture: ImageData, layer: Layer, order: string): HTMLElement {
  if (!/^N*(CHW|HWC)$/.test(order)) {
    throw new Error(
      `a picture needs a 2-D layer and a shape with channels; ${layer.name} has ${order}`,
    );
  }
  const sizes: Partial<Record<string, number>> = {
    C: COLOURS,
    H: picture.height,
    W: picture.width,
  };
  const shape = Array.from(order, (letter) => sizes[letter] ?? 1);
  const x = new Float32Array(picture.width * picture.height * COLOURS);
  const bytes = picture.data;
  eachColour(picture, order, (byte, cell) => (x[cell] = bytes[byte] ?? 0));

  const y = layer.forward(x, shape);
  let least = Infinity;
  for (let run = 0; run < TIMED_RUNS; run++) {
    const start = performance.now();
    layer.forward(x, shape, y.data);
    least = Math.min(least, performance.now() - start);
  }
  if (y.data.length === 0)
    throw new Error(`${layer.name} gives no output for a picture this small`);

  const [height, width] = layer.explain(shape).axes.map((axis) => axis.output);
  const pooled = new ImageData(width ?? 1, height ?? 1);
  const pooledBytes = pooled.data.fill(255);
  eachColour(pooled, order, (byte, cell) => (pooledBytes[byte] = y.data[cell] ?? 0));
  const time = least < 0.1 ? "under 0.1" : least.toFixed(1);
  return drawPicture(pooled, `by ${layer.name} in ${time} ms`);
}
