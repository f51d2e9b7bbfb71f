/** Strings become text nodes, so nothing that a user pastes is read as markup. */
export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]>,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function byId(id: string): HTMLElement {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no element ${id}`);
  return found;
}

export function listItems(lines: string[]): HTMLLIElement[] {
  return lines.map((line) => element("li", {}, line));
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Runs `work`, and shows its refusal, or none, in the element of that id. */
export function showingErrors(id: string, work: () => void): void {
  let message = "";
  try {
    work();
  } catch (error) {
    message = messageOf(error);
  }
  byId(id).textContent = message;
}
