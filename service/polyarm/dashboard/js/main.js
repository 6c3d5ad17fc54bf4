// Shows the page that the address names, and keeps it up to date.
// A page is {title, element}, with an async `refresh` if it is live and a `close` if it holds resources.

import { api, ApiError, key } from "./api.js";
import { experimentPage } from "./experiment.js";
import { listPage } from "./list.js";
import { keyPage, missingPage, refusedPage } from "./notices.js";
import { poll } from "./poll.js";

const main = document.querySelector("main");
const [live, outage, readOnly, signOut] = ["live", "outage", "read-only", "sign-out"].map((id) =>
  document.getElementById(id),
);
let visit = new AbortController();
let shown;

function route() {
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  let page;
  const refreshNow = poll(signal, async () => {
    try {
      page ??= pageFor((await api.access()).role, refreshNow);
      await page.refresh();
      if (!signal.aborted) show(page);
    } catch (error) {
      if (!signal.aborted) fail(error);
    }
  });
}

function pageFor(role, refreshNow) {
  if (role === "app") {
    throw new ApiError({
      code: "forbidden",
      detail: "That key can only select and reward. Use an admin or read key.",
    });
  }
  readOnly.hidden = role !== "read";
  const context = { canEdit: role === "admin", refreshNow };
  const [, id] = location.hash.match(/^#\/experiments\/(\w[\w.-]*)$/) ?? [];
  return id ? experimentPage(id, context) : listPage(context);
}

function show(page) {
  outage.hidden = true;
  live.hidden = !page.refresh;
  signOut.hidden = !key.get();
  if (page === shown) return;
  shown?.close?.();
  document.querySelector("dialog")?.close();
  main.replaceChildren(page.element);
  (main.querySelector("form input") ?? main).focus();
  scrollTo(0, 0);
  document.title = `${page.title} · Polyarm`;
  shown = page;
}

function fail(error) {
  const notice = noticeFor(error);
  if (notice) {
    visit.abort();
    show(notice);
    return;
  }
  if (!(error instanceof ApiError)) reportError(error);
  const message = `${error.message} What you see may be out of date. Trying again…`;
  if (outage.textContent !== message) outage.textContent = message;
  outage.hidden = false;
  live.hidden = true;
}

function noticeFor({ code, message }) {
  if (code === "experiment_not_found") return missingPage();
  if (code !== "unauthorized" && code !== "forbidden") return null;
  const hadKey = Boolean(key.get());
  key.forget();
  readOnly.hidden = true;
  if (code === "forbidden") return hadKey ? keyPage(route, message) : refusedPage(message);
  return keyPage(route, hadKey ? "The service does not know that key." : "");
}

signOut.onclick = () => {
  key.forget();
  route();
};
addEventListener("hashchange", route);
route();
