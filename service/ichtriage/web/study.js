import { actionButtons, actionKeys, actionsFor } from "./actions.js";
import { get, repeat, request, session, studyPath } from "./client.js";
import { button, facts, fill, h, keyHelp, shortcuts, table, toast } from "./dom.js";
import { viewer } from "./viewer.js";
import * as words from "./words.js";

const EVERY_MS = 1000;
const fixed = (score) => (score == null ? "did not run" : score.toFixed(2));

function result(study) {
  const { triage } = study;
  const subtypes = Object.entries(triage.finding?.subtypes ?? {}).sort((a, b) => b[1] - a[1]);
  return [
    h("h2", {}, "Triage"),
    facts([
      ["Result", [words.status(triage), triage.explanation && h("small", {}, triage.explanation)]],
      triage.score != null && ["Score", `${fixed(triage.score)}, against a threshold of ${fixed(triage.threshold)} (${triage.decided_by})`],
      triage.finding && ["Blood", words.blood(triage)],
      subtypes.length > 0 && ["Subtypes", subtypes.map(([name, score]) => `${name} ${fixed(score)}`).join(", ")],
      ["Models", Object.entries(triage.models).map(([name, score]) => `${name} ${fixed(score)}`).join(", ")],
      study.previous_bleed && ["Earlier", words.lastPositive(study)],
    ]),
    h("h2", {}, "Series"),
    table(["Series", "Images", "Use"], study.series.map((series) => [
      series.description || "No description",
      series.image_count,
      [series.used ? "Scored: axial, soft tissue, no contrast." : series.explanation ?? "Not looked at yet.",
        series.used && Object.entries(series.frames_left_out).map(([reason, count]) =>
          h("small", {}, `${count} left out: ${words.spaced(reason)}`)),
        series.repaired_sign && h("small", {}, "Mislabelled signed pixels were repaired.")],
    ])),
  ];
}

function adminActions(study, refresh) {
  const post = (route, body) => () =>
    request(`${studyPath(study)}/${route}`, { method: "POST", body }).then(refresh, (error) => toast(error.message));
  return [
    study.triage.status === "failed" && button("Score again", post("retry")),
    study.patient_conflict && study.patient_ids.map((id) => button(`It belongs to ${id}`, post("resolve-conflict", { patient_id: id }))),
  ];
}

function describe(study, refresh) {
  const { report } = study;
  const answer = report && { true: "bleed", false: "no bleed", null: "no answer" }[report.ich];
  return [
    h("h1", {}, words.patientName(study), words.tags(study)),
    h("p", { class: "quiet" }, [study.patient_ids.length > 1 ? study.patient_ids.join(" and ") : study.patient_id, study.accession_number, study.description].filter(Boolean).join(" · ")),
    h("div", { class: "bar" }, actionButtons(actionsFor(study, refresh)), session.me.role === "admin" && adminActions(study, refresh)),
    facts([
      ["Priority", [words.priority(study), ` ${words.whyStat(study)}`]],
      ["Performed", words.when(study.performed_at)],
      study.claimed_by && ["Held by", study.claimed_by],
      report && ["Reported", `${answer}${report.is_derived ? ", derived from the report's text" : `, by ${report.by}`}`],
    ]),
    study.triage && result(study),
    h("h2", {}, "History"),
    table(["When", "What", "Who"], study.history.toReversed().map((event) => [
      h("span", { class: "nowrap" }, words.when(event.at)),
      [words.spaced([event.action, event.facts.status ?? event.facts.priority].filter(Boolean).join(": ")), event.note && h("small", {}, event.note)],
      event.actor,
    ])),
  ];
}

export async function studyPage(page, signal, path) {
  const pictures = h("div");
  const text = h("div");
  let study;
  let shown = { slabs: null, stop: new AbortController() };
  signal.addEventListener("abort", () => shown.stop.abort());

  async function load() {
    study = await get(path);
    if (signal.aborted) return;
    fill(text, describe(study, () => load()));
    const slabs = JSON.stringify([study.slab_count, study.slabs]);
    if (slabs === shown.slabs) return;
    shown.stop.abort();
    shown = { slabs, stop: new AbortController() };
    const keySlab = study.triage?.finding?.key_slab;
    fill(pictures, study.slab_count && !study.images_purged
      ? viewer({ path, count: study.slab_count, keySlab, slabs: study.slabs, threshold: study.triage?.threshold }, shown.stop.signal)
      : h("p", { class: "quiet" }, study.images_purged ? "The images have been purged." : "No stack has been scored, so there is no picture."));
  }

  await load();
  if (signal.aborted) return;
  fill(page, h("div", { class: "columns" }, pictures, text),
    keyHelp({ "↑ ↓": "slice", "1–4": "window", o: "overlay", k: "key slice", c: "claim", r: "report", d: "dismiss", u: "undo", Esc: "back" }));
  shortcuts({ Escape: () => { location.hash = "#/"; }, ...actionKeys(() => study, () => load()) }, signal);

  // Each load is an audited view, so watch the feed, and load only when this study has changed.
  let after = (await get("events?latest=true")).next_after;
  repeat(async () => {
    try {
      const feed = await get(`events?after=${after}`);
      if (feed.items.some((event) => event.study_instance_uid === study.study_instance_uid)) await load();
      after = feed.next_after;
    } catch { /* The watch says so if contact is lost. */ }
  }, EVERY_MS, signal);
}
