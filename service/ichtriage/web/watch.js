// Runs behind every page: says when contact or scoring is lost, and announces new bleeds.

import { repeat, request } from "./client.js";
import { banner } from "./dom.js";

const EVERY_MS = 1000;

export const alarms = {
  get on() { return localStorage.getItem("alarms") === "on"; },
  set on(value) {
    localStorage.setItem("alarms", value ? "on" : "off");
    if (value) { chime(); window.Notification?.requestPermission(); }
  },
};

function chime() {
  const audio = new AudioContext();
  const tone = new OscillatorNode(audio, { frequency: 660 });
  const gain = new GainNode(audio, { gain: 0.15 });
  gain.gain.exponentialRampToValueAtTime(0.001, audio.currentTime + 0.8);
  tone.connect(gain).connect(audio.destination);
  tone.onended = () => audio.close();
  tone.start();
  tone.stop(audio.currentTime + 0.8);
}

// Gives a function that fetches a list, or resolves to null if that has not changed.
export function poller() {
  let last = {};
  return async (path) => {
    const headers = last.path === path ? { "If-None-Match": last.etag } : {};
    const response = await request(path, { headers });
    if (response.status === 304) return null;
    const list = await response.json();
    last = { path, etag: response.headers.get("ETag") };
    return list;
  };
}

export function watch(signal) {
  const poll = poller();
  let heardAt = new Date();
  let known = null;
  repeat(async () => {
    let list;
    try {
      list = await poll("worklist?priority=stat&limit=1000");
    } catch {
      banner("contact", `No contact with the service since ${heardAt.toLocaleTimeString()}. What you see may be out of date.`);
      document.body.classList.add("is-stale");
      return;
    }
    heardAt = new Date();
    banner("contact", "");
    document.body.classList.remove("is-stale");
    if (!list) return;
    banner("scoring", list.scoring_alive ? "" : "Scoring is down. New bleeds are not being moved up.");
    banner("shadow", list.shadow_mode ? "Shadow mode: studies are scored, but none is moved up." : "", { calm: true });
    // A blinded reader hears of every new stat study alike.
    const urgent = list.items.filter((study) => !study.triage || study.model_priority === "stat");
    const uids = new Set(urgent.map((study) => study.study_instance_uid));
    document.title = uids.size ? `(${uids.size}) ichtriage` : "ichtriage";
    if (known && alarms.on && [...uids].some((uid) => !known.has(uid))) {
      chime();
      // A desktop notice can be seen by anyone, so it names no patient.
      if (window.Notification?.permission === "granted") new Notification("ichtriage: a new stat study");
    }
    known = uids;
  }, EVERY_MS, signal);
}
