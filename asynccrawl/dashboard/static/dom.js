// Building the page. Strings only ever become text nodes, so nothing that was crawled can become markup.

export const byId = (id) => document.getElementById(id);

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// Unchanged text is left alone, which keeps the reader's selection and keeps screen readers quiet.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// Keeps the element of each key that stays, and with it the focus. `build(row)` gives [element, update].
export function keyedList(parent, keyOf, build) {
  let shown = new Map();
  return (rows) => {
    const focused = document.activeElement;
    const next = new Map(rows.map((row) => [keyOf(row), shown.get(keyOf(row)) ?? build(row)]));
    for (const [key, [element]] of shown) if (!next.has(key)) element.remove();
    [...next.values()].forEach(([element], place) => {
      if (parent.children[place] !== element) parent.insertBefore(element, parent.children[place] ?? null);
    });
    for (const row of rows) next.get(keyOf(row))[1]?.(row);
    shown = next;
    if (focused !== document.activeElement) {
      const heading = parent.closest("section").querySelector("h2");
      (focused.isConnected ? focused : heading).focus({ preventScroll: true });
    }
  };
}

// A row's cells, each given as text, with the classes that `classes` lists.
export function tableRow(classes, cellsOf) {
  const cells = classes.map((name) => html("td", { class: name }));
  return [html("tr", {}, ...cells), (row) => cellsOf(row).forEach((text, place) => setText(cells[place], text))];
}

let toastTimer;

export function toast(text, bad = false) {
  const element = byId("toast");
  element.textContent = text;
  element.classList.toggle("bad", bad);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), bad ? 10000 : 4000);
}
