import { actionButtons, actionKeys, actionsFor } from "./actions.js";
import { repeat, session, studyPath } from "./client.js";
import { button, fill, h, keyHelp, select, shortcuts, table } from "./dom.js";
import { alarms, poller } from "./watch.js";
import * as words from "./words.js";

const EVERY_MS = 600;
const PAGE = 200;
const MAX_ROWS = 5000;

function triageCell(study) {
  const { finding, reason } = study.triage;
  return [
    words.status(study.triage),
    finding && h("small", {}, words.blood(study.triage)),
    reason && h("small", {}, words.spaced(reason)),
    h("small", {}, words.lastPositive(study)),
  ];
}

function cells(study, refresh) {
  return [
    [words.priority(study), h("small", {}, words.whyStat(study))],
    h("span", { class: "nowrap", title: words.when(study.performed_at) }, words.since(study.performed_at)),
    [h("a", { href: `#/${studyPath(study)}` }, words.patientName(study)), words.tags(study), h("small", {}, study.patient_id)],
    [study.accession_number, h("small", {}, [study.description, `${study.image_count} images`].filter(Boolean).join(", "))],
    ...(study.triage ? [triageCell(study)] : []),
    study.claimed_by === session.me.name ? "You" : study.claimed_by,
    actionButtons(actionsFor(study, refresh)),
  ].map((cell) => h("td", {}, cell));
}

export function worklistPage(page, signal) {
  const query = new URLSearchParams({ limit: PAGE });
  const filter = (name) => (event) => {
    event.target.value ? query.set(name, event.target.value) : query.delete(name);
    refresh();
  };
  const search = h("input", { type: "search", maxlength: 200, placeholder: "Name, ID or accession", "aria-label": "Search", oninput: filter("q") });
  const list = table(["Priority", "Waiting", "Patient", "Study", !session.me.blinded && "Triage", "Held by", " "].filter(Boolean), []);
  const count = h("span", { class: "quiet" });
  const more = button("Show more", () => { query.set("limit", Math.min(MAX_ROWS, 2 * query.get("limit"))); refresh(); }, { hidden: true });
  fill(page,
    h("div", { class: "bar" },
      search,
      select("Priority", { "": "Any priority", stat: "Stat", routine: "Routine" }, filter("priority")),
      !session.me.blinded && select("Triage", { "": "Any result", ...words.STATUSES }, filter("status")),
      select("Studies", { "": "Head CT", all: "Everything received" }, filter("view")),
      count,
      h("label", { class: "end" },
        h("input", { type: "checkbox", checked: alarms.on, onchange: (event) => { alarms.on = event.target.checked; } }),
        " Sound and desktop notice")),
    list,
    h("p", {}, more),
    keyHelp({ "j k": "move", Enter: "open", c: "claim", r: "report", d: "dismiss", s: "stat", u: "undo", "/": "search" }));

  const body = list.tBodies[0];
  const rows = new Map();
  let studies = [];

  // Rows are kept and moved, not rebuilt, so that focus stays with its study when the order changes.
  function draw() {
    const focused = document.activeElement;
    const focusedRow = focused.closest("tr");
    const focusedPlace = focusedRow?.sectionRowIndex;
    const wanted = new Set(studies.map((study) => study.study_instance_uid));
    for (const [uid, row] of rows) if (!wanted.has(uid)) { row.remove(); rows.delete(uid); }
    studies.forEach((study, place) => {
      const uid = study.study_instance_uid;
      const row = rows.get(uid) ?? h("tr", { tabindex: -1 });
      const look = JSON.stringify(study) + words.since(study.performed_at);
      if (row.look !== look) {
        Object.assign(fill(row, cells(study, refresh)), { look, study, className: study.priority === "stat" ? "is-stat" : "" });
      }
      rows.set(uid, row);
      if (body.rows[place] !== row) body.insertBefore(row, body.rows[place] ?? null);
    });
    if (focusedRow && document.activeElement !== focused) {
      const next = focusedRow.isConnected ? focusedRow : body.rows[Math.min(focusedPlace, body.rows.length - 1)];
      (focused.isConnected ? focused : next)?.focus({ preventScroll: true });
    }
  }

  const poll = poller();
  const refresh = repeat(async () => {
    // The watch says so if contact is lost.
    const fresh = await poll(`worklist?${query}`).catch(() => null);
    if (fresh) {
      studies = fresh.items;
      more.hidden = !fresh.next_cursor;
      fill(count, `${studies.length || "None"}${fresh.next_cursor ? " and more" : ""} waiting`);
    }
    draw();
  }, EVERY_MS, signal);

  const current = () => document.activeElement.closest("tr");
  const move = (by) => () => body.rows[current() ? current().sectionRowIndex + by : 0]?.focus();
  search.addEventListener("keydown", (event) => ["Escape", "ArrowDown", "Enter"].includes(event.key) && body.rows[0]?.focus());
  shortcuts({
    j: move(1), ArrowDown: move(1), k: move(-1), ArrowUp: move(-1),
    Enter: () => current()?.querySelector("a").click(),
    "/": () => search.focus(),
    ...actionKeys(() => current()?.study, refresh),
  }, signal);
}
