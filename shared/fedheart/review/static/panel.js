// The side panels: the queue, and what follows from the open exam's labels.

import { button, byId, element, fill } from "./dom.js";
import { examPath } from "./server.js";

export function showQueue(queue, open, choose) {
  const most = Math.max(...queue.map((exam) => exam.uncertainty)) || 1;
  const accepted = queue.filter((exam) => exam.status === "accepted").length;
  byId("progress").textContent = `${accepted} of ${queue.length} accepted`;
  fill(byId("queue"), queue.map(({ name, status, qc, uncertainty }) => {
    const content = [
      element("span", { className: "name" }, name),
      status === "new" && qc && qc !== "pass"
        ? element("small", { className: `qc-${qc}` }, qc)
        : element("small", { className: status }, status === "new" ? "" : status),
      element("span", { className: "bar", style: `width: ${(100 * uncertainty) / most}%` }),
    ];
    const title = `${name}: uncertainty ${uncertainty.toFixed(3)}`;
    return element("li", {}, button(content, () => choose(name), { pressed: name === open, title }));
  }));
}

export function showFindings(exam, answer) {
  const { state, automatic } = exam, accepted = state.status === "accepted";
  byId("name").textContent = exam.name;
  byId("report").href = `${examPath(exam.name)}/report`;
  byId("report").textContent = accepted ? "Report" : "Automatic report";
  const before = ({ key }) => automatic.verdicts.find((verdict) => verdict.key === key);
  const cards = state.verdicts.map((verdict) => verdictCard(verdict, before(verdict)));
  const doubted = !accepted && state.qc_reasons.length;
  fill(byId("verdicts"), doubted ? [qualityCard(state), ...cards] : cards);
  fill(byId("flags"), state.flags.map((flag) => element("li", {}, flag)));
  // On a small screen the flags lie below the fold.
  Object.assign(byId("show-flags"), {
    hidden: !state.flags.length,
    textContent: `${state.flags.length} to check`,
    onclick: () => byId("flags").scrollIntoView(),
  });
  showMeasures(state.grid, state.loose, automatic.grid);
  showQuestions(exam, answer, accepted);
}

function qualityCard({ qc, qc_reasons }) {
  return element("div", { className: `quality qc-${qc}`, id: "quality", role: "alert" },
    element("strong", {}, `Quality control: ${qc ?? "check"}`),
    ...qc_reasons.map((reason) => element("p", {}, reason)),
    element("p", { className: "small" }, "The numbers below are a draft. Accepting releases them."),
  );
}

function verdictCard({ name, value, reason, chances }, automatic) {
  return element("div", { className: "verdict" },
    element("small", {}, name, automatic && automatic.value !== value && ` (was ${automatic.value})`),
    element("strong", { className: value }, value),
    element("p", {}, reason),
    element("p", { className: "small" }, chances.map((pair) => pair.join(" ")).join(" · ")),
  );
}

function showMeasures({ groups, rows }, loose, automatic) {
  const cellsOf = (all) => all.flatMap(([, cells]) => cells);
  const before = new Map(cellsOf(automatic.rows).map(({ key, value }) => [key, value]));
  const pair = ({ key, value, interval }) => {
    const was = before.get(key), changed = was !== undefined && was !== value;
    const className = changed ? "value changed" : "value";
    return [
      element("td", { className, title: changed ? `Automatic: ${was}` : "", ...(key && { id: key }) }, value),
      element("td", { className: "range" }, interval),
    ];
  };
  const heads = groups.flatMap((group) => [element("th", {}, group), element("th")]);
  fill(byId("measures"), [
    ...loose.map(([name, value]) => element("tr", {},
      element("td", { colSpan: 3 }, name), element("td", { className: "value" }, value))),
    element("tr", {}, element("th"), ...heads),
    ...rows.map(([name, cells]) => element("tr", {}, element("td", {}, name), ...cells.flatMap(pair))),
  ]);
  byId("intervals").textContent = cellsOf(rows).some(({ interval }) => interval)
    ? "90% intervals, as wide as for uncorrected contours. Changed values are blue."
    : "There are no intervals for this exam. Changed values are blue.";
}

function showQuestions({ questions, state }, answer, disabled) {
  const missing = state.verdicts.flatMap((verdict) => verdict.missing);
  // Rebuilding the fields would take away what is being typed into one of them.
  const typing = document.activeElement.matches("#questions input") ? document.activeElement : null;
  fill(byId("questions"), questions.flatMap(({ column, name, choices }) => {
    const text = state.columns[column] ?? "", id = `answer-${column}`;
    const className = missing.includes(column) ? "missing" : "";
    const choice = (option) =>
      button(option, () => answer(column, option === text ? "" : option), { pressed: option === text, disabled });
    const field = choices.length
      ? element("div", { className: "group", id }, ...choices.map(choice))
      : element("input", {
        type: "text", inputMode: "decimal", id, disabled, defaultValue: text,
        onchange: ({ target }) => target.isConnected && answer(column, target.value),
        onkeydown: ({ key, target }) => key === "Enter" && target.blur(),
      });
    return [element("label", { htmlFor: id, className }, name), field];
  }));
  if (typing && !typing.isConnected) Object.assign(byId(typing.id), { value: typing.value }).focus();
}
