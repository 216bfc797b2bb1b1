"use strict";

// Text reaches the page only as text nodes and attribute values, so none of it is read as markup.
function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

const LONG_WORD = /\S{15}/; // a cell may break within such a word, but never within a number

function element(tag, attributes = {}, ...children) {
  const node = filled(document.createElement(tag), attributes, children);
  if (node.matches("td, th") && !LONG_WORD.test(node.firstChild?.textContent ?? "")) node.classList.add("whole");
  return node;
}

function shape(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function bar(share) {
  return element("span", { class: "bar", style: `width: ${100 * share}%` });
}

function figure(title, width, height, shapes, caption) {
  const attributes = { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title };
  return element(
    "figure",
    {},
    element("h3", {}, title),
    shape("svg", attributes, shapes),
    element("figcaption", {}, caption),
  );
}

function heldOutFigure({ side, points, ticks }) {
  const size = 270;
  const left = 30 + 8 * Math.max(...ticks.map(([, text]) => text.length));
  const x = (place) => left + (place / side) * size;
  const y = (place) => 5 + size - (place / side) * size;
  const crowded = (left - 25) * ticks.length > size;
  const shapes = ticks.flatMap(([place, text], i) => [
    shape("path", { class: "grid", d: `M${x(0)} ${y(place)}h${size}M${x(place)} ${y(0)}v${-size}` }),
    shape("text", { x: left - 6, y: y(place) + 4, "text-anchor": "end" }, text),
    !(crowded && i % 2) && shape("text", { x: x(place), y: y(0) + 18, "text-anchor": "middle" }, text),
  ]);
  shapes.push(
    shape("path", { class: "line", d: `M${x(0)} ${y(0)}L${x(side)} ${y(side)}` }),
    ...points.map(([a, b]) => shape("circle", { class: "point", cx: x(a), cy: y(b), r: 2.5 })),
    shape("text", { x: x(side / 2), y: size + 44, "text-anchor": "middle" }, "actual"),
    shape(
      "text",
      { transform: `translate(13 ${y(side / 2)}) rotate(-90)`, "text-anchor": "middle" },
      "predicted",
    ),
  );
  const caption = "Each dot is a tested row. On the line, the prediction was exact.";
  return figure("Predicted against actual", left + size + left / 2, size + 50, shapes, caption);
}

function mapFigure({ query, points, scale: [length, words] }) {
  const [middle, reach] = [160, 130];
  const star = "M0 -11L3 -4L10 -3L5 2L6 9L0 5L-6 9L-5 2L-10 -3L-3 -4Z";
  const at = (east, north) => `translate(${middle + east * reach} ${middle - north * reach})`;
  const markers = [...points].reverse().map(([number, east, north]) =>
    shape(
      "g",
      { transform: at(east, north) },
      shape("circle", { class: "marker", r: 10 }),
      shape("text", { y: 4, "text-anchor": "middle", "font-size": 11 }, number),
    ),
  );
  const shapes = [
    shape("rect", { class: "grid", x: 1, y: 1, width: 318, height: 342 }),
    ...markers,
    shape("path", { class: "star", d: star, transform: at(...query) }),
    shape("path", { class: "line", d: `M14 324v6h${length * reach}v-6` }),
    shape("text", { x: 22 + length * reach, y: 331 }, words),
    shape("text", { x: 308, y: 331, "text-anchor": "end" }, "\u2191 north"),
  ];
  return figure("Where they are", 320, 344, shapes, "The star is the query, and the numbers its comparables.");
}
