// Shared by the dashboard and the report. Text only ever enters a page as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function pairs(entries) {
  return entries.map(([name, value]) => make("div", {}, make("dt", {}, name), make("dd", {}, value)));
}

// A column's name, which may wrap after each underscore.
function breakable(name) {
  return name.split(/(?<=_)/).flatMap((piece) => [piece, make("wbr")]);
}

function bodyOf({ rows, numeric }) {
  const kind = (text, at) => (numeric[at] ? "number" : text.length > 40 ? "long" : "");
  const cell = (text, at) => make("td", { className: kind(text, at) }, text);
  return make("tbody", {}, ...rows.map((row) => make("tr", {}, ...row.map(cell))));
}

// With `onSort`, each heading is a button that calls it with the column's name and place.
function headOf({ columns, numeric }, onSort) {
  const cells = columns.map((name, at) => {
    const text = breakable(name);
    const content = onSort ? [make("button", { onclick: () => onSort(name, at) }, ...text)] : text;
    return make("th", { className: numeric[at] ? "number" : "", scope: "col" }, ...content);
  });
  return make("thead", {}, make("tr", {}, ...cells));
}

function markSort(table, column, descending) {
  [...table.tHead.rows[0].cells].forEach((cell, at) => {
    cell.ariaSort = at !== column ? null : descending ? "descending" : "ascending";
  });
}

function clearChart(place) {
  for (const stage of [...place.children]) removeStage(stage);
}

function removeStage(stage) {
  const at = Bokeh.documents.indexOf(stage.plot?.document);
  if (at >= 0) Bokeh.documents.splice(at, 1)[0].clear();
  stage.remove();
}

// Draw out of sight, then swap, so that a live plot does not flicker. Returns the Bokeh plot.
async function showChart(place, item) {
  const stage = make("div", { className: "arriving" });
  place.append(stage);
  const [view] = (await Bokeh.embed.embed_item(item, stage)).roots;
  stage.plot = view.model;
  await view.ready;
  while (stage.previousSibling) removeStage(stage.previousSibling);
  stage.className = "";
  return view.model;
}

async function showPanels(place, panels) {
  const drawn = [];
  const sections = panels.map(({ title, text, charts, tables }) => {
    const figures = charts.map(({ item, notes }) => {
      const chart = make("div", { className: "chart" });
      drawn.push([chart, item]);
      return make("figure", {}, chart, make("figcaption", { className: "note" }, notes.join(" ")));
    });
    const listed = tables.flatMap((table) => [
      make("h3", {}, table.title),
      make("div", { className: "scroll" }, make("table", {}, headOf(table), bodyOf(table))),
    ]);
    const prose = text.map((sentence) => make("p", { className: "prose" }, sentence));
    const grid = make("div", { className: "halves" }, ...figures);
    return make("section", {}, make("h2", {}, title), ...prose, grid, ...listed);
  });
  const stage = make("div", { className: "arriving" }, ...sections);
  place.classList.add("chart");
  place.append(stage);
  await Promise.all(drawn.map(([chart, item]) => showChart(chart, item)));
  while (stage.previousSibling) {
    stage.previousSibling.querySelectorAll(".chart").forEach(clearChart);
    stage.previousSibling.remove();
  }
  stage.className = "";
}

if (window.Bokeh) Bokeh.set_log_level("warn");
