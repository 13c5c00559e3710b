// Signs in, and shows the page that the address names.

import { adminPage } from "./admin.js";
import { get, session } from "./client.js";
import { button, fill, h } from "./dom.js";
import { outcomesPage } from "./outcomes.js";
import { overreadsPage } from "./overreads.js";
import { studyPage } from "./study.js";
import { watch } from "./watch.js";
import { worklistPage } from "./worklist.js";

const VIEWERS = ["viewer", "reader", "admin"];
const PAGES = [
  { path: "", title: "Worklist", show: worklistPage, allows: (me) => VIEWERS.includes(me.role) },
  { path: "outcomes", title: "Outcomes", show: outcomesPage, allows: (me) => VIEWERS.includes(me.role) && !me.blinded },
  { path: "overreads", title: "Over-reads", show: overreadsPage, allows: (me) => ["overreader", "admin"].includes(me.role) },
  { path: "admin", title: "Admin", show: adminPage, allows: (me) => me.role === "admin" },
];
const part = (id) => document.getElementById(id);
let pageLife = new AbortController();
let sessionLife = new AbortController();

function signOut(message) {
  sessionLife.abort();
  pageLife.abort();
  session.token = session.me = null;
  ["pages", "account", "banners", "toast"].forEach((id) => fill(part(id)));
  const token = h("input", { type: "password", required: true, autocomplete: "off", id: "token" });
  const onsubmit = (event) => { event.preventDefault(); session.token = token.value.trim(); route(); };
  fill(part("page"), h("form", { class: "sign-in", onsubmit },
    h("h1", {}, "Sign in"),
    message && h("p", { class: "stat" }, message),
    h("p", {}, h("label", { for: "token" }, "Token"), token, h("button", {}, "Sign in")),
    h("p", { class: "quiet" }, "An administrator makes one with: ichtriage token create NAME --role reader")));
  token.focus();
}

async function signIn() {
  session.me = await get("me");
  fill(part("account"), `${session.me.name} (${session.me.role}) `, button("Sign out", () => signOut()));
  sessionLife.abort();
  sessionLife = new AbortController();
  if (VIEWERS.includes(session.me.role)) watch(sessionLife.signal);
}

async function route() {
  // A fragment never reaches a server, and is taken out of the history at once.
  if (location.hash.startsWith("#token=")) {
    [session.token, session.me] = [location.hash.slice(7), null];
    history.replaceState(null, "", "#/");
  }
  if (!session.token) return signOut();
  pageLife.abort();
  const { signal } = (pageLife = new AbortController());
  const path = location.hash.slice(2);
  try {
    if (!session.me) await signIn();
    const allowed = PAGES.filter((page) => page.allows(session.me));
    const current = allowed.find((page) => page.path === path) ?? allowed[0];
    if (!current) return signOut("This token's role has no pages.");
    fill(part("pages"), allowed.map((page) => h("a", { href: `#/${page.path}`, "aria-current": page === current && "page" }, page.title)));
    await (path.startsWith("studies/") ? studyPage : current.show)(fill(part("page")), signal, path);
  } catch (error) {
    if (!signal.aborted) fill(part("page"), h("p", {}, `${error.message} `, button("Try again", route)));
  }
}

window.addEventListener("hashchange", route);
window.addEventListener("signedout", (event) => signOut(event.detail));
route();
