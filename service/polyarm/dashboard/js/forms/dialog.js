// The modal dialog. Only one is open at a time, and what is typed in it is never discarded without asking.

import { ApiError } from "../api.js";
import { button, h, update } from "../dom.js";
import { outageNotice } from "../outage.js";
import { poll } from "../poll.js";
import { Objection, Warning } from "./objections.js";
import { showProblem } from "./problems.js";
import { Submission } from "./submission.js";

const STATUS = {
  unanswered: "No answer came, so this may or may not have been done. Finding out…",
  absent: "The service answers, and this has not been done. You can try again.",
  done: "What you sent earlier has arrived after all. What you have typed since has not been saved.",
};

let current = null;

export const closeUntouchedDialog = () => current?.isUntouched() && current.close();

/** Hide the dialog, or bring it back. It would otherwise cover the page that asks for a key. */
export const setDialogAside = (isAside) => current?.setAside(isAside);

addEventListener("beforeunload", (event) => current && !current.isUntouched() && event.preventDefault());

/**
 * @typedef {object} DialogOptions
 * @property {string} title
 * @property {string} [about] The experiment's id.
 * @property {any} content
 * @property {string} [action] The label of its main button, if it has one.
 * @property {string} [actionOnceWarned] That label while a conflict or a warning is shown.
 * @property {boolean} [isDestructive]
 * @property {(state: {isWarned: boolean}) => any} [plan] See submission.js. Without one, nothing is sent.
 * @property {() => void} [after] Runs once the plan has succeeded, and the dialog has closed.
 * @property {() => Promise<void>} [refresh] Keeps its content up to date while it is open.
 */

/**
 * Open a dialog, in place of any other.
 * @param {DialogOptions} options
 */
export function openDialog(options) {
  const { title, about, content, action, isDestructive, plan, after, refresh } = options;
  const { actionOnceWarned = `${action} anyway` } = options;
  const submission = new Submission(onchange);
  const lifetime = new AbortController();
  const status = h("p.status", { role: "status" });
  const objectionBox = h("div.objection", { role: "alert" });
  const problem = h("p.problem", { role: "alert" });
  const cancel = button(plan ? "Cancel" : "Close", close);
  const confirm = h(
    isDestructive ? "button.danger" : "button.primary",
    { onclick: ignoreDoubleClick },
    action,
  );
  const actions = h("div.actions", {}, cancel, action && confirm);
  const keep = button("Keep editing", () => askToDiscard(false), { class: "primary" });
  const question = h(
    "div.actions",
    { hidden: true },
    h("strong", {}, "Discard what you typed?"),
    button("Discard", close),
    keep,
  );
  const fields = h("div.fields", {}, content);
  const form = h(
    "form",
    { onsubmit, oninput, novalidate: true },
    h("div.scroller", {}, h("header", {}, h("small.clipped", {}, about), h("h2", {}, title)), fields),
    h("footer", {}, outageNotice(), status, objectionBox, problem, actions, question),
  );
  const dialog = h("dialog", { "aria-label": title, oncancel, onclose: stayOpen }, form);

  const inputs = () => [...fields.querySelectorAll("input, textarea, select")];
  const typed = () => JSON.stringify(inputs().map((input) => [input.value, input.checked]));
  const typedAtFirst = typed();
  const isUntouched = () => submission.canCancel && typed() === typedAtFirst;
  let isAside = false;
  let objection = null;

  function onsubmit(event) {
    event.preventDefault();
    if (!plan) return finish();
    const isWarned = objection instanceof Warning;
    if (!submission.isBusy) submission.start(() => plan({ isWarned }), typed());
  }

  // A warning is about what was typed then, so it cannot stand for agreement to anything else.
  function oninput() {
    if (objection instanceof Warning) showObjection(null);
  }

  function onchange() {
    const { state, error, isBusy } = submission;
    if (state === "done" && submission.appliedDraft === typed()) return finish();
    askToDiscard(false);
    if (isBusy) confirm.focus();
    confirm.ariaBusy = isBusy ? "true" : null;
    fields.inert = isBusy;
    cancel.hidden = state === "sending";
    cancel.textContent = submission.canCancel && state !== "done" ? "Cancel" : "Close";
    status.textContent = STATUS[state] ?? "";
    if (state !== "reading" && state !== "sending") showObjection(error instanceof Objection ? error : null);
    showProblem(fields, problem, error instanceof Objection ? null : error);
  }

  function showObjection(latest) {
    objection = latest;
    update(objectionBox, objection?.content());
    confirm.textContent = objection ? actionOnceWarned : action;
    confirm.hidden = Boolean(objection) && !objection.canBeOverruled;
    // A second press of Enter must neither overrule it unread, nor cancel the form.
    objectionBox.tabIndex = objection ? 0 : -1;
    if (objection) objectionBox.focus();
  }

  function finish() {
    close();
    after?.();
  }

  function askToDiscard(isAsking) {
    if (question.hidden !== isAsking) return;
    [question.hidden, actions.hidden] = [!isAsking, isAsking];
    (isAsking ? keep : confirm).focus();
  }

  function oncancel(event) {
    event.preventDefault();
    if (submission.state === "sending") return;
    if (typed() === typedAtFirst) close();
    else askToDiscard(true);
  }

  // Browsers close a dialog on a second Escape, whatever `oncancel` does, so open it again.
  function stayOpen() {
    if (dialog.isConnected && !isAside && !dialog.open) dialog.showModal();
  }

  function setAside(wanted) {
    isAside = wanted;
    if (isAside) dialog.close();
    else stayOpen();
  }

  function close() {
    submission.stop();
    lifetime.abort();
    dialog.close();
    dialog.remove();
    current = null;
  }

  current?.close();
  current = { isUntouched, setAside, close };
  document.body.append(dialog);
  dialog.showModal();
  // Left to itself, a browser puts the focus on the scrolling part of a long form.
  (inputs()[0] ?? cancel).focus();
  if (refresh) poll(lifetime.signal, () => refresh().catch(ignoreOutage));
}

/** The second click of two would overrule a warning that the first has only just brought up. */
function ignoreDoubleClick(event) {
  if (event.detail > 1) event.preventDefault();
}

/** The page behind the dialog reports a service that does not answer. */
function ignoreOutage(error) {
  if (!(error instanceof ApiError)) throw error;
}
