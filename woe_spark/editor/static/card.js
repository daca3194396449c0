// The card: its Gini against the start, and each feature's place on it.
import { h } from "./dom.js";
import { change, fixed, percent } from "./formats.js";

const CHOICES = [
  [null, "Auto", "Let selection decide"],
  ["keep", "Keep", "Put it on the card, whatever selection finds"],
  ["drop", "Drop", "Leave it off the card"],
];

// Whether the feature is on the card, or undefined while there is no card.
export const isOnCard = (app, name) => app.card.points && Object.hasOwn(app.card.points, name);

export function whyOffCard(app, name) {
  if (app.choices[name] === "drop") return "dropped by hand";
  return Object.hasOwn(app.card.dropped, name) ? app.card.dropped[name] : "not a candidate";
}

export function difference(now, start) {
  const gap = now - start;
  return h("span", { class: gap > 5e-5 ? "gain" : gap < -5e-5 ? "loss" : "faint" }, change(gap));
}

export function cardBar(app) {
  const { card } = app;
  const bar = (...parts) => h("section.card", { "aria-label": "The card", "data-busy": card.busy }, parts);
  if (card.absence) return bar(h("p.faint", {}, h("b", {}, "Bins only. "), card.absence));
  if (card.error) return bar(h("p.loss", {}, h("b", {}, "These edits give no card. "), card.error));
  if (!card.points) return bar(h("p.faint.reading", {}, "Reading the rows for the card…"));
  const about = card.share < 1 ? "≈ " : "";
  const gini = (sample, title) => h("div", { "data-gini": sample }, h("dt", {}, title), h("dd", {},
    h("b", {}, about, fixed(card.gini[sample], 4)),
    card.start_gini[sample] != null && card.gini[sample] != null && card.gini[sample] !== card.start_gini[sample] && h("small", { title: "Since the start" },
      difference(card.gini[sample], card.start_gini[sample]), h("span.faint", {}, ` from ${fixed(card.start_gini[sample], 4)}`))));
  const moved = (names, sign, kind) => names.map((name) =>
    h("button.moved", { class: kind, title: name, onclick: () => app.choose(name) }, `${sign} ${name}`));
  return bar(
    h("dl", {}, gini("holdout", "Gini on the holdout"), gini("train", "Gini in training"),
      h("div.members", {}, h("dt", {}, "Features on the card"), h("dd", {}, h("b", {}, Object.keys(card.points).length),
        card.pairs.length > 0 && h("small.faint", { title: card.pairs.join("\n") }, `and ${card.pairs.length} pair(s)`),
        moved(card.left, "−", "loss"), moved(card.entered, "+", "gain")))),
    about && h("span.mark", { title: "Saving builds the card from all the rows" }, `approximate: ${percent(card.share)} of the rows`),
    h("span.refitting", {}, "Refitting…"),
  );
}

export function cardPlace(app) {
  const { name } = app.feature;
  if (app.card.absence) return null;
  const on = isOnCard(app, name);
  const option = ([choice, text, title]) => h("button", {
    title, "aria-pressed": String((Object.hasOwn(app.choices, name) ? app.choices[name] : null) === choice),
    onclick: () => app.edit("choose", { choice }, name),
  }, text);
  return h(
    "div.place",
    {},
    h("span.choice", { role: "group", "aria-label": "Place on the card" }, CHOICES.map(option)),
    on != null && h("span.standing", { class: on && "on" }, on ? "On the card" : `Not on the card: ${whyOffCard(app, name)}`),
  );
}
