const report = JSON.parse(document.getElementById("data").textContent);
const PAGE = 25; // queries in the list at once
const LEADING = 2; // columns shown in that list
const FEW = 16; // columns; a query with more has them after its comparables
const list = { order: null, descending: false, first: 0, whole: false, opened: null };
const byId = (id) => document.getElementById(id);
const paragraph = (text, kind = "") => element("p", { class: kind }, text);
const caution = (text) => paragraph(text, "caution");
const count = (number) => number.toLocaleString("en");
const linkTo = (number, text) => element("a", { href: `#query-${number + 1}` }, text);

function tableOf(headings, rows, footer) {
  const line = ([name, ...cells]) =>
    element("tr", {}, element("th", { scope: "row" }, name), cells.map((cell) => element("td", {}, cell)));
  return element(
    "table",
    {},
    element("thead", {}, element("tr", {}, headings.map((text) => element("th", { scope: "col" }, text)))),
    element("tbody", {}, rows.map(line)),
    footer && element("tfoot", {}, line(footer)),
  );
}

// The list of queries

const numeric = (text) => (/^-?[\d,.]+$/.test(text) ? Number(text.replaceAll(",", "")) : text);
const listColumns = [
  { name: "Query", kind: "text", key: (query) => query.label },
  ...[...report.columns.keys()].filter((j) => j !== report.place).slice(0, LEADING).map((j) => ({
    name: report.columns[j],
    kind: "cell",
    key: (query) => numeric(query.cells[j]),
    show: (query) => query.cells[j],
  })),
  { name: "Predicted", kind: "amount", key: (query) => query.value, show: (query) => query.prediction },
  report.level && { name: `${report.level} range`, kind: "range", show: (query) => query.range },
  report.level && {
    name: "Its width",
    kind: "width",
    key: (query) => query.width,
    show: (query) => query.range && [query.widthText, bar(query.bar)],
  },
  {
    name: "Flags",
    kind: "text flags",
    key: (query) => -query.flags.length,
    show: (query) => query.flags.join("; "),
  },
].filter(Boolean);

const collator = new Intl.Collator("en", { numeric: true });

function matching() {
  const sought = byId("search").value.trim().toLowerCase();
  const found = (text) => [text, text.replaceAll(",", "")].some((each) => each.toLowerCase().includes(sought));
  const numbers = [...report.queries.keys()].filter((number) => {
    const { label, cells, flags } = report.queries[number];
    return (flags.length || !byId("flagged").checked) && [label, ...cells, ...flags].some(found);
  });
  if (!list.order) return numbers;
  const sign = list.descending ? -1 : 1;
  return numbers.sort((...pair) => {
    const [a, b] = pair.map((number) => list.order.key(report.queries[number]));
    if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
    return sign * (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b));
  });
}

function listRow(number) {
  const query = report.queries[number];
  const cells = listColumns
    .slice(1)
    .map(({ name, kind, show }) => element("td", { class: kind, "data-name": name }, show(query)));
  return element("tr", {}, element("th", { scope: "row" }, linkTo(number, query.label)), cells);
}

function drawList() {
  const numbers = matching();
  const first = list.whole ? 0 : list.first;
  const shown = list.whole ? numbers : numbers.slice(first, first + PAGE);
  const part = shown.length < numbers.length ? `${count(first + 1)} to ${count(first + shown.length)} of ` : "";
  const among = numbers.length < report.queries.length ? ` that match, among ${count(report.queries.length)}` : "";
  byId("count").textContent = `Queries: ${part}${count(numbers.length)}${among}`;
  document.querySelector(".queries tbody").replaceChildren(...shown.map(listRow));
  byId("earlier").hidden = !first;
  byId("later").hidden = first + shown.length >= numbers.length;
}

function turnTo(first) {
  list.first = first;
  drawList();
}

function heading(column) {
  const button = column.key && element("button", { type: "button" }, column.name);
  const name = element("span", {}, column.name); // a button is not repeated on each printed page
  const cell = element("th", { scope: "col", class: column.kind.split(" ")[0] }, button, name);
  button?.addEventListener("click", () => {
    list.descending = list.order === column && !list.descending;
    list.order = column;
    document.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
    cell.setAttribute("aria-sort", list.descending ? "descending" : "ascending");
    turnTo(0);
  });
  return cell;
}

function importanceTable() {
  const rows = report.importance.map(([name, growth, share]) => [name, growth, bar(share)]);
  const table = filled(tableOf(["Column", "Error"], rows), { class: "importance" }, []);
  table.querySelector("thead tr").append(element("td"));
  const caption = paragraph("How much the error grows when a column is scrambled.", "quiet");
  return element("div", {}, element("h3", {}, "Which columns matter"), caption, table);
}

function drawOverview() {
  byId("lead").textContent = report.lead;
  byId("list").hidden = !report.queries.length;
  document.querySelector(".queries thead").append(element("tr", {}, listColumns.map(heading)));
  filled(byId("sentences"), {}, [paragraph(report.sentences.join(" ")), report.cautions.map(caution)]);
  filled(byId("pictures"), {}, [
    report.picture && heldOutFigure(report.picture),
    report.importance.length > 0 && importanceTable(),
  ]);
  filled(byId("method"), {}, [...report.method, report.contents].map((text) => paragraph(text)));
  drawList();
}

// One query

const AMOUNTS = {
  actual: report.target,
  change: "Adjustment",
  adjusted: "Adjusted",
  weight: "Weight",
  part: "Part",
};

function entry(tag, kind, name, keys, amounts) {
  const cells = keys.map((key) =>
    element(
      "span",
      {},
      amounts[key] && [element("small", {}, AMOUNTS[key]), element("span", { class: key }, amounts[key])],
    ),
  );
  return element(tag, { class: `entry ${kind}` }, element("span", {}, name), cells);
}

function working(query, comparable) {
  const { changes, shares, others, km } = comparable;
  const cells = others ? null : report.rows[comparable.row][1];
  const extras = changes ?? shares;
  const alike = [];
  const rows = report.columns.flatMap((name, j) => {
    if (!extras?.[j] && (others || cells[j] === query.cells[j])) {
      alike.push(name);
      return [];
    }
    const ours = j === report.place && query.map ? "here" : query.cells[j];
    const theirs = others ? [] : [j === report.place && km ? `${km} away` : cells[j]];
    return [[name, ours, ...theirs, ...(extras ? [extras[j]] : [])]];
  });
  const headings = ["Column", "Query", !others && "This row", extras && (changes ? "Adjustment" : "Of distance")];
  const footer = changes && ["In all", "", ...(others ? [] : [""]), comparable.change];
  return element(
    "div",
    { class: "working" },
    others && paragraph("These are the weighted means of the rows that are not listed.", "quiet"),
    rows.length > 0 && tableOf(headings.filter(Boolean), rows, footer),
    !others && alike.length > 0 && paragraph(`The same in: ${alike.join(", ")}.`, "quiet"),
  );
}

function ledger(query) {
  const keys = Object.keys(AMOUNTS).filter((key) => key in query.comparables[0]);
  const last = keys.includes("part") ? "part" : keys.at(-2);
  const rows = query.comparables.map((comparable, i) => {
    const { others, row, km } = comparable;
    const name = others ?? [`${i + 1}. ${report.rows[row][0]}`, km && element("span", { class: "quiet" }, ` ${km}`)];
    return element("details", { class: "comparable" }, entry("summary", "", name, keys, comparable), working(query, comparable));
  });
  const headings = ["Comparable", ...keys.map((key) => AMOUNTS[key])];
  const total = keys.includes("part") ? "All together" : "Weighted median";
  return [
    element("div", { class: "entry head" }, headings.map((text) => element("span", {}, text))),
    ...rows,
    entry("div", "total center", total, keys, { weight: "100.0%", [last]: query.center }),
    query.held && entry("div", "held", "Held within the known range", keys, { [last]: query.held }),
    query.held && entry("div", "total", "Prediction", keys, { [last]: query.prediction }),
  ];
}

function tracing(query) {
  const { adjusted, part } = query.comparables[0];
  const words = [
    adjusted && "Each known row is adjusted for the ways in which it differs from the query.",
    part && `A row's part is its weight times its ${adjusted ? "adjusted " : ""}value.`,
  ];
  const opener = element("button", { type: "button" }, "Open or close all");
  opener.addEventListener("click", () => openAll(!document.querySelector(".comparable[open]")));
  const byK = query.byK.map(([k, value]) => [k === report.k ? `${k} (used)` : k, value]);
  return [
    element("h2", {}, "How it adds up"),
    paragraph(words.filter(Boolean).join(" "), "quiet"),
    ...ledger(query),
    element("div", { class: "controls" }, opener),
    byK.length > 1 &&
      element(
        "details",
        { class: "by-k" },
        element("summary", {}, "With fewer or more neighbors"),
        tableOf(["Neighbors", "Prediction"], byK),
      ),
  ];
}

function openAll(open) {
  for (const details of document.querySelectorAll(".comparable")) details.open = open;
}

function drawQuery(number) {
  const query = report.queries[number];
  const facts = report.columns.map((name, j) =>
    element("div", {}, element("dt", {}, name), element("dd", {}, query.cells[j])),
  );
  const about = element(
    "div",
    { class: "pair" },
    element("div", {}, element("h2", {}, "The query"), element("dl", { class: "facts" }, facts)),
    query.map && mapFigure(query.map),
  );
  const flags = query.flags.length > 0 && caution(`Flagged: ${query.flags.join("; ")}.`);
  byId("query").replaceChildren();
  filled(byId("query"), {}, [
    element(
      "nav",
      { class: "controls" },
      element("a", { href: "#" }, "All queries"),
      number > 0 && linkTo(number - 1, "Previous"),
      number + 1 < report.queries.length && linkTo(number + 1, "Next"),
      element("button", { type: "button", class: "print" }, "Print this one"),
    ),
    element("h1", { tabindex: -1 }, query.label),
    query.prediction &&
      element(
        "p",
        { class: "headline" },
        `Predicted ${report.target} `,
        element("strong", { class: "prediction" }, query.prediction),
        query.range && element("span", { class: "range" }, ` ${report.level} range: ${query.range}`),
      ),
    flags,
    query.cautions?.map(caution),
    facts.length <= FEW && about,
    query.prediction && tracing(query),
    facts.length > FEW && about,
  ]);
}

// Moving about, and printing

function route(event) {
  const number = Number(/^#query-(\d+)$/.exec(location.hash)?.[1]) - 1;
  const one = number in report.queries;
  byId("overview").hidden = one;
  byId("query").hidden = !one;
  if (one) drawQuery(number);
  document.title = one ? `${report.queries[number].label}: ${report.title}` : report.title;
  const cameFrom = !one && document.querySelector(`.queries a[href="#query-${list.opened + 1}"]`);
  if (event) (cameFrom || byId(one ? "query" : "overview").querySelector("h1")).focus();
  if (one) window.scrollTo(0, 0);
  list.opened = one ? number : list.opened;
}

let closedBeforePrinting = [];

window.addEventListener("beforeprint", () => {
  closedBeforePrinting = [...document.querySelectorAll(".comparable:not([open])")];
  openAll(true);
  list.whole = !byId("overview").hidden;
  drawList();
});
window.addEventListener("afterprint", () => {
  for (const details of closedBeforePrinting) details.open = false;
  list.whole = false;
  drawList();
});
window.addEventListener("hashchange", route);
document.addEventListener("click", (event) => event.target.matches(".print") && window.print());
for (const id of ["search", "flagged"]) byId(id).addEventListener("input", () => turnTo(0));
for (const [id, step] of [["earlier", -PAGE], ["later", PAGE]]) {
  byId(id).addEventListener("click", () => {
    turnTo(list.first + step);
    document.querySelector(".queries tbody a").focus();
  });
}

drawOverview();
route();
