// The table, a page at a time, and the SQL box.
"use strict";

const tableState = { filters: {}, sort: null, descending: false, offset: 0, every_column: false };
let shownColumns = "";
let pageRows = 0;
let picking = false;

const changeTable = acting((changes) => {
  Object.assign(tableState, { offset: 0 }, changes);
  return drawTable();
});

function filterBox(name) {
  const value = tableState.filters[name] ?? "";
  const box = make("input", { value, size: 1, placeholder: "filter", ariaLabel: `Filter ${name}` });
  box.oninput = () => changeTable({ filters: { ...tableState.filters, [name]: box.value } });
  return make("th", {}, box);
}

const drawTable = serial(async () => {
  const page = await call("view/table", tableState);
  const table = byId("table");
  if (shownColumns !== String(page.columns)) {
    shownColumns = String(page.columns);
    const sort = (name) => changeTable({ sort: name, descending: tableState.sort === name && !tableState.descending });
    table.replaceChildren(headOf(page, sort), make("tbody"));
    table.tHead.append(make("tr", {}, ...page.columns.map(filterBox)));
  }
  markSort(table, page.columns.indexOf(tableState.sort), tableState.descending);
  const body = bodyOf(page);
  [...body.rows].forEach((row, at) => {
    row.tabIndex = 0;
    // On the press, since a live table may be redrawn before the release.
    const open = acting(() => (picking ? compareWith(page.rows[at][0]) : openRow({ place: page.places[at] })));
    row.onmousedown = (event) => event.button === 0 && open();
    row.onkeydown = (event) => event.key === "Enter" && open();
  });
  table.tBodies[0].replaceWith(body);
  const [first, last] = [tableState.offset, tableState.offset + page.rows.length];
  const [from, to, of] = [first + 1, last, page.matched].map((count) => count.toLocaleString("en"));
  byId("matched").textContent = page.matched ? `Rows ${from} to ${to} of ${of}` : "No rows";
  byId("earlier").disabled = !first;
  byId("later").disabled = last >= page.matched;
  pageRows = page.page_rows;
});

byId("earlier").onclick = () => changeTable({ offset: Math.max(0, tableState.offset - pageRows) });
byId("later").onclick = () => changeTable({ offset: tableState.offset + pageRows });
// A filter on a column that is no longer shown would drop rows unseen.
byId("every-column").onchange = (event) => {
  const every_column = event.target.checked;
  return changeTable(every_column ? { every_column } : { every_column, filters: {}, sort: null });
};
byId("download").onclick = acting(() => download("view/table?download=true", tableState, "results.csv"));

const runSql = acting(async () => {
  byId("sql-count").textContent = "Running";
  byId("sql-table").replaceChildren();
  try {
    const page = await call("view/sql", { sql: byId("sql").value });
    const cut = page.matched > page.rows.length ? `, of which the first ${page.rows.length} are shown` : "";
    byId("sql-table").replaceChildren(headOf(page), bodyOf(page));
    byId("sql-count").textContent = `${page.matched.toLocaleString("en")} row${page.matched === 1 ? "" : "s"}${cut}`;
  } catch (error) {
    byId("sql-count").textContent = "";
    throw error;
  }
});

byId("sql-run").onclick = runSql;
byId("sql").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) runSql();
};
byId("sql-download").onclick = acting(() => download("view/sql?download=true", { sql: byId("sql").value }, "query.csv"));
