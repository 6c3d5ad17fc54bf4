// What to do about an experiment, how long a verdict will take, and what it has earned.

import { address } from "../address.js";
import { h, update } from "../dom.js";
import { count, dateTime, plural, quoted, roughDuration, sum } from "../format.js";
import { reportInWords } from "../prose.js";
import { GOALS, goalOf } from "../wording.js";
import { figure, gainFigure, inWords } from "./figures.js";

const differsBySegment = ({ context }) => new Set(context?.segments.map(({ best }) => best)).size > 1;

/** The arm that is best for everyone, or null. */
export const winnerOf = (report) => (differsBySegment(report) ? null : report.winner);

export function verdictCard(refreshNow) {
  const element = h("section.card.verdict", { "aria-label": "Verdict" });

  function chooseVersus({ target }) {
    address.set({ versus: target.value });
    refreshNow();
  }

  function show(view) {
    const { title, tone = "calm", action } = advice(view);
    element.dataset.tone = tone;
    element.toggleAttribute("data-pinned", view.experiment.pinned_arm !== null);
    update(
      element,
      h(
        "div.ruling",
        {},
        h("span.emblem", { "aria-hidden": "true" }),
        h("div", {}, h("h2", {}, title), h("p", {}, reportInWords(view.report.findings, view))),
        action,
      ),
      h("dl.figures", {}, waitFigure(view), earnings(view, chooseVersus), trafficFigure(view)),
    );
  }

  return { element, show };
}

/** What the reader should do, as {title, tone, action}. The first case that applies decides. */
function advice({ experiment, report, controls, label }) {
  const { status, pinned_arm, ended_at, ranked, arms } = experiment;
  const named = (arm) => quoted(label(arm));
  const winner = winnerOf(report);
  const problem = (title, action) => ({ title, tone: "problem", action });
  const unpin = pinned_arm !== null && controls?.unpin();

  if (status === "over_limit") {
    const who = pinned_arm === null ? "every arm" : "the pinned arm";
    return problem(`Look into it: ${who} is past a guardrail's limit`, unpin);
  }
  if (pinned_arm !== null) {
    if (winner !== null && winner !== pinned_arm)
      return problem(`Check the pin: ${named(winner)} is the winner`, unpin);
    const title = `${ended_at ? "Ended" : "Nothing to do"}: ${named(pinned_arm)}${winner === null ? "" : " won, and"} is pinned`;
    return { title, tone: winner === null ? "settled" : "winner", action: unpin };
  }
  if (status === "no_rewards") return problem("Check your code: no rewards are coming in");
  if (winner !== null && !ranked) {
    const action = controls?.pin(winner, "Pin the winner");
    const harmed = Object.keys(report.metrics).find((name) => report.metrics[name].beats_winner !== null);
    if (harmed) return problem(`Weigh it up: ${named(winner)} wins, but is worse on ${quoted(harmed)}`, action);
    return { title: `${named(winner)} is the winner`, tone: "winner", action };
  }
  const stopped = arms.find((arm) => arm.stopped_by !== null);
  if (stopped) return problem(`Look into ${named(stopped.name)}: a guardrail has stopped it`);
  if (status === "late_rewards") return problem("Lengthen the window: many rewards come too late");
  if (winner !== null) return { title: `Keep it running: ${named(winner)} does best in first place`, tone: "winner" };
  if (differsBySegment(report)) return { title: "Keep it running: the best arm depends on the visitor" };
  if (arms.filter((arm) => arm.active).length === 1) return { title: "Give it a second arm to compare" };
  return { title: status === "no_traffic" ? "Send it some traffic" : "Keep it running" };
}

function waitFigure(view) {
  const { experiment, report } = view;
  const answer = (words, note) => figure("Time to a verdict", inWords(words), null, note);
  const outlook = reportInWords(report.outlook, view);
  if (differsBySegment(report)) return answer("No single winner", "Different visitors do best with different arms.");
  if (report.winner !== null) return answer("Reached", "There is enough evidence to name the winner.");
  if (experiment.pinned_arm !== null) return answer("On hold", "Arms are not compared while one is pinned.");
  if (report.seconds_needed) return figure("Time to a verdict", `About ${roughDuration(report.seconds_needed)}`, null, outlook);
  if (report.decisions_needed) return answer("It needs traffic", outlook);
  if (report.decisions_needed === 0) return answer("Once rewards are in", outlook);
  if (outlook) return answer("Out of reach", outlook);
  return answer("Not known yet", "It can be told once one arm is ahead of the rest.");
}

function earnings({ experiment, report: { gain }, label }, onchange) {
  const option = (value, text) =>
    h("option", { value, selected: value === address.text("versus"), "data-key": value }, text);
  const versus = h(
    "select",
    { "aria-label": "Gain against", onchange },
    option("", "an even split"),
    experiment.arms.map(({ name }) => option(name, label(name))),
  );
  const remarks = [
    gain?.first_position_only && "It counts first place only.",
    gain?.until && `It cannot be told after ${dateTime(gain.until)}.`,
  ];
  const triesEveryArm = ["prove", "even"].includes(goalOf(experiment.policy)) || experiment.policy.min_probability > 0;
  const need = triesEveryArm ? "" : `, and a goal that keeps trying every arm, such as ${quoted(GOALS.prove.label)}`;
  return gainFigure(["Gain against ", versus], gain, experiment.reward, {
    remark: remarks.filter(Boolean).join(" "),
    whyUnknown: `It takes more rewards${need}.`,
  });
}

function trafficFigure({ experiment: { arms }, report: { lists } }) {
  const [decisions, rewards, pending] = ["selections", "rewards", "pending"].map((field) => sum(arms, (arm) => arm[field]));
  const waiting = pending ? `, and ${plural(pending, "decision")} still waiting` : "";
  return figure("Decisions", count(decisions), lists !== null && `in ${plural(lists, "list")}`, `${plural(rewards, "reward")} reported${waiting}.`);
}
