import { get, request } from "./client.js";
import { button, facts, fill, h, toast } from "./dom.js";
import { viewer } from "./viewer.js";
import { when } from "./words.js";

export async function overreadsPage(page, signal) {
  const { items } = await get("overreads");
  if (signal.aborted) return;
  if (!items.length) return void fill(page, h("p", {}, "No study is waiting for an over-read."));
  const [study] = items;
  const path = `overreads/${study.id}`;
  const answer = (ich) => () => request(path, { method: "POST", body: { ich } })
    .then(() => window.dispatchEvent(new Event("hashchange")), (error) => toast(error.message));
  fill(page, h("div", { class: "columns" },
    study.slab_count ? viewer({ path, count: study.slab_count }, signal) : h("p", {}, "There is no picture."),
    h("div", {},
      h("h1", {}, "Is there intracranial haemorrhage?"),
      h("p", { class: "quiet" }, "Read the study in the PACS, without its report. Neither the report nor the model's result is shown here."),
      facts([["Accession", study.accession_number], ["Performed", when(study.performed_at)], ["Waiting", items.length]]),
      h("p", { class: "actions" }, button("Bleed", answer(true)), button("No bleed", answer(false)), button("Cannot tell", answer(null))))));
}
