// What a reader can do with a study, on either page. Each action offers its own undoing.

import { request, session, studyPath } from "./client.js";
import { ask, button, h, toast } from "./dom.js";
import { patientName } from "./words.js";

export function actionsFor(study, refresh) {
  const name = patientName(study);

  async function post(route, body, done, undo) {
    try {
      await request(`${studyPath(study)}/${route}`, { method: "POST", body });
      toast(done, undo);
    } catch (error) {
      toast(error.message);
    }
    refresh();
  }

  const undoBy = (route, body) => () => post(route, body, "Undone.");

  async function report() {
    const choices = { true: "Bleed", false: "No bleed", null: "No answer" };
    const answer = await ask(`Report ${name}. Is there intracranial haemorrhage?`,
      Object.entries(choices).map(([value, label]) =>
        [h("button", { value }, label), " "]));
    if (answer) post("report", { ich: JSON.parse(answer) }, `Reported ${name}.`, undoBy("reopen"));
  }

  async function dismiss() {
    const reason = h("input", { required: true, maxlength: 1000, pattern: ".*\\S.*", "aria-label": "Reason" });
    if (!await ask(`Why is ${name} a false alarm?`, reason, h("button", { value: "yes" }, "Dismiss"), " ")) return;
    post("priority", { priority: "routine", reason: reason.value }, `Dismissed ${name}.`, undoBy("restore-bump"));
  }

  const raise = () => post("priority", { priority: "stat" }, `Raised ${name}.`,
    undoBy("priority", { priority: "routine" }));

  if (!session.canAct) return [];
  if (!study.is_open) return [{ key: "o", label: "Reopen", run: () => post("reopen", null, `Reopened ${name}.`) }];
  const mayRelease = study.claimed_by === session.me.name || (study.claimed_by && session.me.role === "admin");
  return [
    !study.claimed_by && { key: "c", label: "Claim", run: () => post("claim", null, `Claimed ${name}.`, undoBy("release")) },
    mayRelease && { key: "c", label: "Release", run: () => post("release", null, `Released ${name}.`, undoBy("claim")) },
    { key: "r", label: "Report", run: report },
    study.model_priority === "stat" && { key: "d", label: "Dismiss", run: dismiss },
    study.dismissed_at && { key: "d", label: "Restore bump", run: () => post("restore-bump", null, `Restored ${name}.`) },
    study.priority !== "stat" && { key: "s", label: "Make stat", run: raise },
    study.manual_priority && study.model_priority !== "stat"
      && { key: "s", label: "Make routine", run: () => post("priority", { priority: "routine" }, `Lowered ${name}.`, raise) },
  ].filter(Boolean);
}

export const actionButtons = (actions) =>
  h("div", { class: "actions" }, actions.map(({ key, label, run }) => button(label, run, { "aria-keyshortcuts": key })));

// Shortcuts that act on whichever study `current` gives at the time.
export function actionKeys(current, refresh) {
  const run = (key) => () => current() && actionsFor(current(), refresh).find((a) => a.key === key)?.run();
  return { c: run("c"), r: run("r"), d: run("d"), s: run("s"), u: () => document.getElementById("undo")?.click() };
}
