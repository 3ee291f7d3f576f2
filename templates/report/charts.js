// Elements and charts. Text goes in as text nodes alone, so nothing in the data can become markup.
"use strict";

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  for (const child of children.flat()) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const most = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const distinct = (values) => [...new Set(values)];
const brief = (value) => value.toLocaleString("en-US", { maximumSignificantDigits: 4 });
const colour = (index) => `var(--series-${index % 7})`;

// A scale has `at`, from a value to its share of the axis, and `ticks`, pairs of a value and its label.
function linearScale(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 3));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / power / factor <= 7);
  const ticks = [];
  for (let i = Math.ceil(low / step); i * step <= high; i++) ticks.push([i * step, brief(i * step)]);
  return { at: (value) => (value - low) / (high - low), ticks };
}

function logScale(low, high) {
  const factors = high / low > 300 ? [1] : high / low > 10 ? [1, 2, 5] : [1, 1.5, 2, 3, 5, 7];
  const ticks = high / low < 3 ? linearScale(low, high).ticks : [];
  for (let power = Math.floor(Math.log10(low)); high / low >= 3 && 10 ** power <= high; power++) {
    for (const value of factors.map((factor) => factor * 10 ** power)) {
      if (value >= low && value <= high) ticks.push([value, brief(value)]);
    }
  }
  return { at: (value) => Math.log(value / low) / Math.log(high / low), ticks };
}

// Its values are positions in the list. Labels are left out where they would touch.
function listScale(labels, roomInLetters) {
  const every = Math.ceil(labels.join("  ").length / roomInLetters);
  const ticks = labels.map((label, i) => [i, label]).filter(([i]) => i % every === 0);
  return { at: (value) => (value + 0.5) / labels.length, ticks };
}

function chart(width, height, xScale, yScale, { heading, xLabel }) {
  const left = 52, right = width - 12, top = 26, bottom = height - (xLabel ? 40 : 22);
  const clamped = (share) => Math.min(Math.max(share, 0), 1);
  const x = (value) => (left + clamped(xScale.at(value)) * (right - left)).toFixed(1);
  const y = (value) => (bottom - clamped(yScale.at(value)) * (bottom - top)).toFixed(1);
  const node = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": heading },
    svg("text", { x: left, y: 14, class: "heading" }, heading),
    svg("text", { x: (left + right) / 2, y: height - 4, "text-anchor": "middle" }, xLabel ?? ""),
    yScale.ticks.flatMap(([value, label]) => [
      svg("line", { x1: left, x2: right, y1: y(value), y2: y(value), class: "grid" }),
      svg("text", { x: left - 6, y: y(value), dy: 4, "text-anchor": "end" }, label),
    ]),
    xScale.ticks.map(([value, label]) => svg("text", { x: x(value), y: bottom + 16, "text-anchor": "middle" }, label)));
  return {
    node,
    dot(atX, atY, radius, fill, tip, link) {
      const dot = svg("circle", { cx: x(atX), cy: y(atY), r: radius, style: `fill: ${fill}` }, svg("title", {}, tip));
      node.append(link ? svg("a", { href: link }, dot) : dot);
    },
    line(points, kind, label = "") {
      const [endX, endY] = points.at(-1);
      node.append(svg("polyline", { points: points.map(([a, b]) => `${x(a)},${y(b)}`).join(" "), class: kind }),
        svg("text", { x: x(endX), y: y(endY) - 5, "text-anchor": endX > points[0][0] ? "end" : "start" }, label));
    },
  };
}

const legend = (names) =>
  html("div", { class: "legend" }, names.map((name, i) => html("span", {}, html("span", { style: `color: ${colour(i)}` }, "● "), name)));

// A column has a heading, a `value` to sort by, and may have its own way to `show` a row.
function sortableTable(columns, rows) {
  const body = html("tbody");
  const classOf = (column) => ({ class: column.number ? "number" : "" });
  const lines = new Map(rows.map((row) => [row, html("tr", {}, columns.map((column) =>
    html("td", classOf(column), column.show ? column.show(row) : column.value(row) ?? "")))]));
  const headings = columns.map((column) => html("th", classOf(column), html("button", { onclick: () => sortBy(column) }, column.heading)));

  function sortBy(column) {
    const heading = headings[columns.indexOf(column)];
    const direction = heading.getAttribute("aria-sort") === "descending" ? 1 : -1;
    for (const each of headings) each.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    const compare = (a, b) => (a == null) - (b == null) || direction * ((a > b) - (a < b));
    filled(body, {}, [...rows].sort((a, b) => compare(column.value(a), column.value(b))).map((row) => lines.get(row)));
  }
  return html("table", {}, html("thead", {}, html("tr", {}, headings)), filled(body, {}, [...lines.values()]));
}
