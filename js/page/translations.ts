import type { Layer, Translation } from "../src/index.js";
import { byId, element, listItems } from "./dom.js";

function copyable(code: string, what: string): HTMLElement {
  const text = element("pre", {}, code);
  const button = element("button", { title: `Copy ${what}`, ariaLive: "polite" }, "Copy");
  button.onblur = () => (button.textContent = "Copy");
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(code);
      button.textContent = "Copied";
    } catch {
      // Browsers keep the clipboard from pages that are served without TLS.
      getSelection()?.selectAllChildren(text);
      button.textContent = "Selected";
    }
  };
  return element("div", { className: "code" }, text, button);
}

function verdictOf({ exact, any_size, recipe }: Translation): string {
  if (exact) return any_size ? "exact at any size" : "exact at this size";
  return recipe ? "no single layer is equal, but these steps are" : "no equal layer";
}

function drawTranslation(layer: Layer, shape: string, found: Translation): HTMLElement {
  const { dialect, code, function: source } = found;
  const sizes = found.input_shape.map((size) => size ?? "?").join("×");
  const summary = element(
    "small",
    {},
    `${verdictOf(found)}; takes ${sizes} as ${found.axis_order}`,
  );
  const article = element(
    "article",
    { id: `to-${dialect}` },
    element("h3", {}, `${dialect} `, summary),
  );
  const main = code ?? source ?? (found.recipe && String(layer.translate(dialect, shape)));
  if (main) article.append(copyable(main, `the ${dialect} code`));
  if (code && source) {
    const whole = copyable(source, `the ${dialect} function`);
    article.append(element("details", {}, element("summary", {}, "As a function"), whole));
  }
  article.append(element("ul", {}, ...listItems(found.differences)));
  return article;
}

export function drawTranslations(layer: Layer, shape: string): void {
  const { translations } = layer.translate("all", shape);
  byId("dialects").replaceChildren(
    ...translations.map((one) => drawTranslation(layer, shape, one)),
  );
}
