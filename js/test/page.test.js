// Drives build/page in headless Chromium. Set CHROMIUM if it is not on the path under that name.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname } from "node:path";
import { after, test } from "node:test";

import { chromium } from "playwright-core";

const TYPES = { ".html": "text/html", ".css": "text/css", ".js": "text/javascript" };
const server = createServer(async ({ url }, response) => {
  const file = new URL(`../../build/page${new URL(url, "file:").pathname}`, import.meta.url);
  const body = await readFile(file).catch(() => null);
  response.writeHead(body ? 200 : 404, { "content-type": TYPES[extname(url)] ?? "text/plain" });
  response.end(body);
}).listen(0, "127.0.0.1");
await once(server, "listening");
const origin = `http://127.0.0.1:${server.address().port}`;
const browser = await chromium.launch({
  executablePath:
    process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
});
after(() => Promise.all([browser.close(), server.close()]));

/** Opens the page in a state. The test fails if the page logs an error or asks another host. */
async function open(t, state = {}, options = {}) {
  const page = await browser.newPage({
    permissions: ["clipboard-read", "clipboard-write"],
    ...options,
  });
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on(
    "request",
    (request) => request.url().startsWith(`${origin}/`) || faults.push(request.url()),
  );
  t.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(`${origin}/index.html#${new URLSearchParams(state)}`);
  await page.locator("#signatures:not(:empty)").waitFor({ state: "attached" });
  return page;
}

const figure = (page, index) => page.locator("#grids figure").nth(index);

/** An input grid as text, in the symbols of `poolkit explain`. */
function sketch(grid) {
  return grid.evaluate((element) => {
    const symbols = Object.entries({ tap: "#", off: "o", padding: ".", unread: "x", cell: "=" });
    const rows = Map.groupBy(element.querySelectorAll("i"), (cell) => cell.offsetTop).values();
    const symbolOf = (cell) => symbols.find(([name]) => cell.classList.contains(name))?.[1] ?? " ";
    return [...rows].map((row) => row.map(symbolOf).join(""));
  });
}

test("it draws windows, padding and divisors, and marks the outputs that differ", async (t) => {
  const page = await open(t);
  assert.match(await page.innerText("#verdict"), /differ at 16 of the 25 outputs/);
  const divisors = await figure(page, 0).locator("button").allInnerTexts();
  assert.equal(divisors.join(""), "4666469996699966999646664");
  assert.deepEqual(await figure(page, 1).locator(".differs").allInnerTexts(), Array(16).fill("9"));

  await page.fill("#shape", "1x4x4x3");
  assert.match(await page.innerText("#reasons"), /shifted 1 cell/);
  await figure(page, 0).locator("button").last().click();
  assert.deepEqual(await sketch(figure(page, 0).getByRole("img")), [
    "      ",
    " ====.",
    " ====.",
    " ==##o",
    " ==##o",
    " ..ooo",
  ]);
  assert.deepEqual(await sketch(figure(page, 1).getByRole("img")), [
    "......",
    ".====.",
    ".=###.",
    ".=###.",
    ".=###.",
    "......",
  ]);
});

test("it draws 1-D, 3-D, huge and empty poolings", async (t) => {
  const page = await open(t, { layer: "torch.MaxPool1d(2, 3, dilation=2)", shape: "1, 1, 7" });
  assert.deepEqual(await sketch(figure(page, 0).getByRole("img")), ["#x#=x=x"]);

  await page.fill("#layer", "torch.AvgPool3d(3, 2, 1, count_include_pad=False)");
  await page.fill("#shape", "torch.Size([1, 1, 4, 3, 3])");
  assert.deepEqual(await figure(page, 0).locator("button").allInnerTexts(), Array(4).fill("8"));
  await page.selectOption("#depth", "1");
  assert.deepEqual(await figure(page, 0).locator("button").allInnerTexts(), Array(4).fill("12"));
  assert.deepEqual(await sketch(figure(page, 0).getByRole("img").last()), [".=###."]);

  await page.fill("#layer", "tfjs.maxPool(2, 2, 'valid')");
  await page.fill("#shape", "1x1000000x1000000x3");
  assert.equal(
    await figure(page, 0).locator("button").last().getAttribute("title"),
    "output [499999, 499999]",
  );
  await page.fill("#shape", "1x1x1x3");
  assert.match(await figure(page, 0).innerText(), /No outputs/);
});

test("the address holds the state", async (t) => {
  const page = await open(t);
  const typed = {
    layer: "tf.maxPool(x, 2, 2, 'same') // a & b = #1 + 5%",
    other: "",
    shape: "[null, 5, 5, 1]",
  };
  for (const [id, text] of Object.entries(typed)) await page.fill(`#${id}`, text);
  const shared = await open(t, await page.evaluate(() => location.hash.slice(1)));
  for (const [id, text] of Object.entries(typed))
    assert.equal(await shared.inputValue(`#${id}`), text);
  assert.equal(await shared.innerText("#verdict"), "1×5×5×1 as NHWC gives 1×3×3×1.");
  await shared.evaluate(() => (location.hash = "layer=torch.MaxPool2d(2)&shape=3x8x8"));
  await shared.getByText("3×8×8 as CHW gives 3×4×4.").waitFor();
});

test("it works by keyboard, and copies a translation", async (t) => {
  const page = await open(t, { layer: "keras.MaxPooling2D(3, 2, 'same')", shape: "1x8x8x3" });
  const focused = () => page.evaluate(() => document.activeElement.title);
  for (const key of ["Tab", "Tab", "Tab", "Tab", "ArrowDown", "ArrowRight", "ArrowRight"])
    await page.keyboard.press(key);
  assert.equal(await focused(), "output [1, 2]");
  assert.equal((await sketch(figure(page, 0).getByRole("img")))[2], "====###=.");
  for (const key of ["Tab", "Tab", "Tab"]) await page.keyboard.press(key);
  assert.equal(await focused(), "Copy the torch code");
  await page.keyboard.press("Enter");
  await page.getByText("Copied").waitFor();
  const copied = await page.evaluate(() => navigator.clipboard.readText());
  assert.equal(copied, "torch.nn.MaxPool2d(kernel_size=3, stride=2, ceil_mode=True)");
});

test("it translates a shape that is too vague to draw, and gives functions", async (t) => {
  const page = await open(t, { layer: "torch.MaxPool2d(3, 2, 1)", shape: "(None, 3, None, None)" });
  assert.ok(await page.isHidden("#windows"));
  assert.match(await page.innerText("#error"), /unknown/);
  assert.match(await page.innerText("#to-keras"), /takes \?×\?×\?×3 as NHWC.*def pool\(x\)/s);
  for (const dialect of ["tf.nn", "paddle", "flax"]) {
    assert.ok(await page.getByTitle(`Copy the ${dialect} code`).isVisible());
  }
  await page.click("#to-onnx summary");
  await page.getByTitle("Copy the onnx function").click();
  await page.getByText("Copied").waitFor();
  assert.match(await page.evaluate(() => navigator.clipboard.readText()), /def pool\(.*MaxPool/s);
});

test("pasted text stays text, and a refusal hides the old drawing", async (t) => {
  const markup = "<img src=x onerror=alert(1)>";
  const page = await open(t);
  for (const [id, text] of [
    ["shape", markup],
    ["other", `torch.MaxPool2d('${markup}')`],
    ["layer", `tf.maxPool(2, 2, '${markup}')`],
  ]) {
    await page.fill(`#${id}`, text);
    assert.match(await page.innerText("#error"), /<img src=x/);
    assert.equal(await page.locator("img").count(), 0);
    assert.ok(await page.isHidden("#windows"));
  }
});

test("it fits a phone", async (t) => {
  const state = {
    layer: "keras.AveragePooling2D(3, 2, 'same')",
    other: "torch.AvgPool2d(3, 2, 1)",
    shape: "1x112x112x64",
  };
  const page = await open(t, state, { viewport: { width: 320, height: 640 } });
  await page.evaluate(() =>
    document.querySelectorAll("details").forEach((details) => (details.open = true)),
  );
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 320);
});

test("it pools a dropped picture in each layer's axis order", async (t) => {
  const page = await open(t, {
    layer: "tfjs.avgPool(2, 2, 'valid')",
    other: "torch.MaxPool2d(2)",
    shape: "1x8x8x3",
  });
  await page.evaluate(async () => {
    const pixels = [
      [200, 0, 0],
      [0, 100, 0],
      [0, 0, 40],
      [0, 0, 40],
      [0, 0, 0],
      [0, 0, 80],
      [8, 8, 40],
      [0, 0, 40],
    ];
    const canvas = new OffscreenCanvas(4, 2);
    canvas
      .getContext("2d")
      .putImageData(
        new ImageData(Uint8ClampedArray.from(pixels.flatMap((rgb) => [...rgb, 255])), 4),
        0,
        0,
      );
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([await canvas.convertToBlob()], "tiny.png"));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
  });
  await page.getByText(/^2×1, by torch\.MaxPool2d in .*\d ms$/).waitFor();
  const pooled = await page
    .locator("canvas")
    .evaluateAll((canvases) =>
      canvases.slice(1).map((canvas) => [...canvas.getContext("2d").getImageData(0, 0, 2, 1).data]),
    );
  assert.deepEqual(pooled, [
    [50, 25, 20, 255, 2, 2, 40, 255],
    [200, 100, 80, 255, 8, 8, 40, 255],
  ]);

  await page.fill("#other", "torch.MaxPool2d(3)");
  assert.match(await page.innerText("#picture-error"), /^torch\.MaxPool2d: /);
  await page.setInputFiles("#file", {
    name: "<b>notes.png",
    mimeType: "image/png",
    buffer: Buffer.from("text"),
  });
  await page.getByText("<b>notes.png is not a picture that this browser can read").waitFor();
});
