"use strict";

function cell(tag, value, isFigure) {
  const content = value?.tone ? element("span", `badge ${value.tone}`, value.text) : (value ?? DASH);
  return element(tag, isFigure ? "figure" : "", content);
}

function showTables(answer) {
  chooseColours(answer?.is_night);
  const problems = answer?.problems ?? [{ level: "bad", text: NO_CONTACT }];
  byId("problems").replaceChildren(...problems.map(({ level, text }) => element("p", `notice ${level}`, text)));
  if (!answer) return document.querySelectorAll("td:not(:first-child)").forEach((old) => (old.textContent = DASH));
  byId("vessel").textContent = answer.vessel;
  byId("about").textContent = answer.about;
  for (const [id, { header, figures, rows }] of Object.entries(answer.tables)) {
    const row = (tag, values) => element("tr", "", ...values.map((value, i) => cell(tag, value, figures.includes(i))));
    byId(id).replaceChildren(element("thead", "", row("th", header)), element("tbody", "", ...rows.map((values) => row("td", values))));
  }
}

poll("api/engineer", 1000, showTables);
