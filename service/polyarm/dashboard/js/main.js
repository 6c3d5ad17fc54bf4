// Shows the page that the address names, and keeps it up to date.
// A page is {title, element}, with an async `refresh` if it is live and a `close` if it holds resources.

import { address } from "./address.js";
import { api, ApiError, key } from "./api.js";
import { closeUntouchedDialog, setDialogAside } from "./forms/dialog.js";
import { showOutage } from "./outage.js";
import { experimentPage } from "./pages/experiment.js";
import { listPage } from "./pages/list.js";
import { keyPage, missingPage, refusedPage, waitingPage } from "./pages/messages.js";
import { poll } from "./poll.js";

const SCROLL_REST_MS = 200;
const LIVE_FOR_MS = 2_000; // an answer that takes longer is no longer live

const main = document.querySelector("main");
const [live, readOnly, signOut] = ["live", "read-only", "sign-out"].map((id) => document.getElementById(id));
let navigation = new AbortController();
let shown, scrollTimer;

/** Stop refreshing the last page, and start loading and refreshing the one that the address names. */
function route() {
  navigation.abort();
  navigation = new AbortController();
  const { signal } = navigation;
  main.inert = true; // until it holds the page of this address
  closeUntouchedDialog();
  let page;
  const refreshNow = poll(signal, async () => {
    const slowness = setTimeout(() => signal.aborted || showLive(false), LIVE_FOR_MS);
    try {
      page ??= await openPage({ refreshNow: () => refreshNow(), signal });
      await page.refresh();
      if (!signal.aborted) show(page);
    } catch (error) {
      if (!signal.aborted) fail(error);
    }
    clearTimeout(slowness);
    if (signal.aborted && page !== shown) page?.close?.();
  });
}

async function openPage(navigation) {
  const { role } = await api.access();
  navigation.signal.throwIfAborted();
  if (role !== "admin" && role !== "read") {
    const detail = "That key can only select and reward. Use an admin or read key.";
    throw new ApiError({ status: 403, code: "forbidden", detail });
  }
  readOnly.hidden = role !== "read";
  const context = { ...navigation, canEdit: role === "admin" };
  return address.experiment ? experimentPage(address.experiment, context) : listPage(context);
}

/** Put a page on the screen, unless it is there already. `outage` says why the service is not answering. */
function show(page, outage = "") {
  showOutage(outage);
  showLive(true);
  live.hidden = !page.refresh || Boolean(outage);
  signOut.hidden = !key.get();
  main.inert = false;
  if (page === shown) return;
  shown?.close?.();
  shown = page;
  document.title = `${page.title} · Polyarm`;
  main.replaceChildren(page.element);
  setDialogAside(Boolean(page.keyInput));
  (page.keyInput ?? main).focus();
  scrollTo(0, page.refresh ? address.number("scroll") : 0);
}

function showLive(isLive) {
  live.textContent = isLive ? "Live" : "Waiting for the service…";
  live.classList.toggle("waiting", !isLive);
}

function fail(error) {
  if (error.code === "experiment_not_found") return stopAt(missingPage());
  if (error.code === "unauthorized" || error.code === "forbidden") return handleRefusal(error);
  if (!(error instanceof ApiError)) reportError(error);
  const page = main.inert ? waitingPage() : shown;
  show(page, `${error.message} ${page.refresh ? "What you see may be out of date. " : ""}Trying again…`);
}

function handleRefusal({ code, message }) {
  if (code === "unauthorized") askForKey(key.get() ? "The service does not know that key." : "");
  else if (key.get()) askForKey(message);
  else stopAt(refusedPage(message));
}

function askForKey(problem) {
  key.forget();
  readOnly.hidden = true;
  stopAt(keyPage(route, problem));
}

/** Stop refreshing, and show a message. */
function stopAt(message) {
  navigation.abort();
  show(message);
}

/** Save the scroll position in the address, so that a reload or Back restores it. */
function noteScroll() {
  if (shown?.refresh && !main.inert) address.set({ scroll: Math.round(scrollY) });
}

signOut.onclick = () => {
  address.forget();
  askForKey("");
};
history.scrollRestoration = "manual"; // the browser would scroll before the page has its content
addEventListener("scroll", () => {
  clearTimeout(scrollTimer);
  scrollTimer = setTimeout(noteScroll, SCROLL_REST_MS);
});
addEventListener("click", noteScroll, { capture: true }); // a link may be followed before the timer fires
addEventListener("hashchange", route);
route();
