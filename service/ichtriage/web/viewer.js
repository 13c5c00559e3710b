// Scrolls through the slabs of one study.

import { request } from "./client.js";
import { button, fill, h, shortcuts } from "./dom.js";

const WINDOWS = ["brain", "subdural", "stroke", "bone"];

function scoreStrip(slabs, threshold, go) {
  const bar = ({ score }, index) => {
    const height = 2 + 34 * score;
    return h("rect", { x: 10 * index + 1, y: 36 - height, width: 8, height, class: score >= threshold ? "over" : "band", onclick: () => go(index) },
      h("title", {}, `Slice ${index + 1}: ${score.toFixed(2)}`));
  };
  return h("svg", { class: "chart", height: 36, viewBox: `0 0 ${10 * slabs.length} 36`, preserveAspectRatio: "none", role: "img", "aria-label": "Score of each slice" },
    slabs.map(bar));
}

export function viewer({ path, count, keySlab, slabs = [], threshold }, signal) {
  const state = { index: keySlab ?? Math.floor(count / 2), window: WINDOWS[0], overlay: keySlab != null };
  const image = h("img", { alt: "" });
  const caption = h("p", { class: "quiet", "aria-live": "polite" });
  const slider = h("input", { type: "range", min: 0, max: count - 1, "aria-label": "Slice", oninput: () => go(Number(slider.value)) });
  const windows = WINDOWS.map((name) => button(name[0].toUpperCase() + name.slice(1), () => show({ window: name })));
  const overlay = button("Blood overlay", () => show({ overlay: !state.overlay }));
  const pictures = new Map();
  signal.addEventListener("abort", () => pictures.forEach((url) => url.then(URL.revokeObjectURL, () => {})));

  function picture(index) {
    const url = `${path}/slices/${index}.png?window=${state.window}&overlay=${state.overlay}`;
    if (!pictures.has(url)) {
      const loading = request(url, { timeoutMs: 20000 }).then((r) => r.blob()).then(URL.createObjectURL);
      loading.catch(() => pictures.delete(url));
      pictures.set(url, loading);
    }
    return pictures.get(url);
  }

  let turn = 0;
  async function show(change) {
    const { index } = Object.assign(state, change);
    const mine = ++turn;
    slider.value = index;
    windows.forEach((element, at) => element.setAttribute("aria-pressed", WINDOWS[at] === state.window));
    overlay.setAttribute("aria-pressed", state.overlay);
    try {
      const url = await picture(index);
      if (mine !== turn) return;
      image.src = url;
      image.alt = `Slice ${index + 1} of ${count}; the patient's right is on the left`;
      fill(caption, h("strong", {}, "Not for diagnosis. "), `Slice ${index + 1} of ${count}`,
        index === keySlab && ", the key slice", slabs[index] && `, score ${slabs[index].score.toFixed(2)}`);
      [index + 1, index - 1].filter((near) => near >= 0 && near < count).forEach(picture);
    } catch (error) {
      image.removeAttribute("src");
      fill(caption, error.message);
    }
  }

  const go = (index) => show({ index: Math.max(0, Math.min(count - 1, index)) });
  image.addEventListener("wheel", (event) => {
    event.preventDefault();
    go(state.index - Math.sign(event.deltaY));
  }, { passive: false });
  shortcuts({
    ArrowUp: () => go(state.index + 1),
    ArrowDown: () => go(state.index - 1),
    ...Object.fromEntries(windows.map((element, at) => [at + 1, () => element.click()])),
    ...(keySlab != null && { o: () => overlay.click(), k: () => go(keySlab) }),
  }, signal);
  show({});
  return h("div", { class: "viewer" }, image, slabs.length > 0 && scoreStrip(slabs, threshold, go), slider,
    h("div", { class: "bar" }, windows, keySlab != null && [overlay, button("Key slice", () => go(keySlab))]), caption);
}
