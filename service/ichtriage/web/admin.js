import { get, repeat, request } from "./client.js";
import { button, fill, h, table, toast } from "./dom.js";
import { duration, when } from "./words.js";

const EVERY_MS = 2000;

export function adminPage(page, signal) {
  const send = (method, route, body) => () =>
    request(`admin/${route}`, { method, body }).then(() => refresh(), (error) => toast(error.message));
  const orNone = (rows, headings, none) => (rows.length ? table(headings, rows) : h("p", { class: "quiet" }, none));

  const destination = (d) => [
    d.destination,
    d.stuck ? h("span", { class: "stat" }, `! Stuck for ${duration(1000 * d.oldest_s)}`) : d.paused ? "Paused" : "Running",
    d.waiting,
    button(d.paused ? "Resume" : "Pause", send("PUT", "outbox/pause", { destination: d.destination, on: !d.paused })),
  ];
  const alert = (a) => [
    when(a.created_at), a.accession_number, a.destination, a.kind,
    [a.state, a.last_error && h("small", {}, `Try ${a.attempts}: ${a.last_error}`)],
    h("div", { class: "actions" },
      button("Replay", send("POST", `outbox/${a.id}/replay`)),
      a.state === "waiting" && button("Discard", send("POST", `outbox/${a.id}/discard`))),
  ];
  const order = (o) => [
    when(o.received_at), o.accession_number, o.patient_id, o.reported_at ? "report" : o.is_cancelled ? "cancelled order" : "order",
    o.accession_under_other_patient ? h("span", { class: "stat" }, "! Its images are under another patient ID") : "No images yet",
  ];

  let shown;
  const refresh = repeat(async () => {
    const data = await Promise.all(["worklist?limit=1", "admin/outbox", "admin/unmatched"].map(get)).catch(() => null);
    if (!data || signal.aborted) return;
    const [{ shadow_mode: shadow }, outbox, unmatched] = data;
    const content = h("div", {},
      h("h2", {}, "Shadow mode"),
      h("p", {}, shadow ? "On: nothing is bumped or sent. " : "Off: suspected bleeds are bumped. ",
        button(shadow ? "Go live" : "Switch to shadow mode", send("PUT", "shadow-mode", { on: !shadow }))),
      h("h2", {}, "Destinations"),
      orNone(outbox.destinations.map(destination), ["Destination", "State", "Waiting", " "], "None is configured."),
      h("h2", {}, "Alerts"),
      orNone(outbox.items.map(alert), ["Queued", "Accession", "Destination", "Kind", "State", " "], "None yet."),
      h("h2", {}, "HL7 messages that match no study"),
      orNone(unmatched.items.map(order), ["Received", "Accession", "Patient ID", "Kind", "Why"], "None."));
    if (content.textContent !== shown) fill(page, content);
    shown = content.textContent;
  }, EVERY_MS, signal);
}
