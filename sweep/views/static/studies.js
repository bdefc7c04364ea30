// The service's list of studies, newest first.
"use strict";

const shown = new Map();

function rowOf({ id, name, state, error, submitted, progress }) {
  const rows = progress.computed + progress.reused + progress.failed;
  const link = make("a", { href: `studies/${id}/${location.search}` }, name);
  const badge = make("span", { className: "state" }, state);
  badge.dataset.state = state;
  const action = { queued: "cancel", running: "cancel", cancelled: "resume", failed: "resume" }[state];
  const button = make("button", { hidden: !action }, action === "cancel" ? "Cancel" : "Resume");
  button.onclick = acting(() => call(`api/studies/${id}/${action}`, {}).then(refresh));
  const cell = (content, className = "") => make("td", { className }, content);
  return make(
    "tr",
    {},
    make("td", { className: "long" }, link, make("div", { className: "note" }, error ?? "")),
    cell(id),
    cell(new Date(submitted).toLocaleString()),
    cell(badge),
    cell(make("progress", { value: progress.fraction, max: 1 })),
    cell(`${rows.toLocaleString("en")} of ${progress.total.toLocaleString("en")}`, "number"),
    cell(String(progress.failed), "number"),
    cell(button),
  );
}

const refresh = serial(async () => {
  const studies = await call("api/studies");
  if (byId("problem").textContent.startsWith("The server")) complain(null);
  byId("empty").hidden = studies.length > 0;
  byId("studies").hidden = !studies.length;
  const count = (state) => String(studies.filter((study) => study.state === state).length);
  byId("facts").replaceChildren(...pairs([["Running", count("running")], ["Queued", count("queued")], ["Done", count("done")]]));
  for (const study of studies) {
    const signature = JSON.stringify([study.state, study.progress.fraction, study.progress.total]);
    const before = shown.get(study.id);
    if (before?.signature === signature) continue;
    const row = rowOf(study);
    if (before) before.row.replaceWith(row);
    else byId("studies").tBodies[0].prepend(row);
    shown.set(study.id, { signature, row });
  }
});

refresh();
setInterval(refresh, 1000);
