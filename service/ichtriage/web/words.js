// How studies are put into words. Every state has its own word and sign, besides its colour.

import { h } from "./dom.js";

export const STATUSES = {
  positive: "Suspected bleed",
  negative: "No bleed found",
  pending: "Being scored",
  not_assessed: "Not assessed",
  failed: "Scoring failed",
};
const SIGNS = { positive: "▲", negative: "–", pending: "…", not_assessed: "?", failed: "✕" };

export function duration(milliseconds) {
  const minutes = Math.max(0, Math.floor(milliseconds / 60000));
  if (minutes < 60) return `${minutes} min`;
  if (minutes < 2880) return `${Math.floor(minutes / 60)} h${minutes % 60 ? ` ${minutes % 60} min` : ""}`;
  return `${Math.floor(minutes / 1440)} days`;
}

export const since = (time) => duration(Date.now() - new Date(time));
export const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const spaced = (code) => code.replaceAll("_", " ").replace(/\bct\b/, "CT");
const millilitres = (volume) => (volume < 0.1 ? "under 0.1 mL" : `${volume.toFixed(volume < 10 ? 1 : 0)} mL`);
const sideOf = (finding) => (finding.side === "both" ? "both sides" : finding.side);
export const blood = ({ finding, is_preliminary }) =>
  is_preliminary ? "still being measured" : `${millilitres(finding.volume_ml)}, ${sideOf(finding)}`;

export function patientName(study) {
  const [family, ...others] = study.patient_name.split("=")[0].split("^");
  return [family, others.join(" ").trim()].filter(Boolean).join(", ") || "No name";
}

export const priority = (study) =>
  study.priority === "stat" ? h("span", { class: "stat" }, "STAT") : h("span", { class: "quiet" }, "Routine");

export function whyStat(study) {
  if (!study.triage) return "";
  return [
    study.ordered_priority === "stat" && "ordered",
    study.model_priority === "stat" && "bumped",
    study.manual_priority === "stat" && "by a reader",
    study.dismissed_at && "bump dismissed",
  ].filter(Boolean).join(", ");
}

export const status = (triage) =>
  h("span", { class: `status ${triage.status}`, title: triage.explanation },
    `${SIGNS[triage.status]} ${STATUSES[triage.status]}`);

export function lastPositive(study) {
  const last = study.previous_bleed;
  if (!last) return "";
  const { finding, is_preliminary } = study.triage;
  const now = finding && !is_preliminary ? `; now ${millilitres(finding.volume_ml)}` : "";
  return `Last positive ${since(last.performed_at)} ago, ${millilitres(last.volume_ml)}${now}`;
}

export const tags = (study) => [
  study.patient_conflict && h("span", { class: "tag warning" }, "! Patient conflict"),
  study.is_prior && h("span", { class: "tag" }, "Prior"),
  study.is_synthetic && h("span", { class: "tag" }, "Synthetic"),
];
