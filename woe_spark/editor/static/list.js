// The list of features, and its filters.
import { isOnCard, whyOffCard } from "./card.js";
import { h } from "./dom.js";
import { fixed, plural } from "./formats.js";

const FILTERS = {
  "on card": "It is on the card",
  "off card": "It is not on the card",
  edited: "Its bins differ from those at the start",
  leak: "It is so strong that it may be known only after the outcome",
  thin: "A bin has too few rows for its WOE to be trusted",
  trend: "The trend is broken",
  small: "A bin has a small share of the rows",
  empty: "A bin has no rows",
  check: "There is another warning",
};

function passes(app, { name, flags, edited }, filter) {
  if (filter.endsWith(" card")) return isOnCard(app, name) === (filter === "on card");
  return filter === "edited" ? edited : flags.includes(filter);
}

export function matching(app) {
  const query = app.query.trim().toLowerCase();
  return app.features.filter((entry) => entry.name.toLowerCase().includes(query) && (!app.filter || passes(app, entry, app.filter)));
}

// A thousand rows are not described again at every step of a drag.
const drawnRows = new WeakMap();

export function featureList(app) {
  const shown = matching(app);
  const onkeydown = (event) => {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    const isUnlisted = shown.length && !shown.some((one) => one.name === app.chosen);
    if (step) app.chooseNext(step);
    else if (event.key === "Enter" && isUnlisted && !event.target.matches("button")) app.choose(shown[0].name);
    else return;
    event.preventDefault();
  };
  const rows = shown.map((entry) => {
    const chosen = entry.name === app.chosen;
    const drawn = drawnRows.get(entry);
    if (drawn?.chosen !== chosen || drawn.points !== app.card.points) {
      drawnRows.set(entry, { chosen, points: app.card.points, row: featureRow(app, entry, chosen) });
    }
    return drawnRows.get(entry).row;
  });
  return h(
    "nav.features",
    { onkeydown },
    h("input.find", {
      type: "search", placeholder: "Find a feature", "aria-label": "Find a feature",
      oninput: ({ target }) => app.set({ query: target.value }),
    }),
    h("div.filters", { role: "group", "aria-label": "Filters" }, Object.keys(FILTERS).map((filter) => filterButton(app, filter))),
    h("div.heads", {}, h("span", {}, plural(shown.length, "feature")), h("span", {}, "IV")),
    h("ul", { role: "listbox", tabindex: 0, "aria-label": "Features" }, rows),
    !shown.length && h("p.waiting", {}, "No feature matches."),
  );
}

// A filter that nothing passes keeps its place, so that the list never moves under the pointer.
function filterButton(app, filter) {
  if (app.card.absence && filter.endsWith(" card")) return null;
  const size = app.features.filter((entry) => passes(app, entry, filter)).length;
  const pressed = app.filter === filter;
  return h("button", {
    title: FILTERS[filter], "aria-pressed": String(pressed), disabled: !size && !pressed, "data-filter": filter,
    onclick: () => app.set({ filter: pressed ? null : filter }),
  }, filter, " ", h("b", {}, size));
}

function featureRow(app, { name, iv, regular, flags, edited }, chosen) {
  const on = isOnCard(app, name);
  const why = on === false && whyOffCard(app, name);
  return h(
    "li",
    { role: "option", "aria-selected": String(chosen), class: on != null && (on ? "on" : "off"), onclick: () => app.choose(name) },
    // A long name wraps, by choice after a separator.
    h("span.name", { title: name }, name.split(/(?<=[_.])/).map((part) => [part, h("wbr", {})])),
    h("span.iv", {}, fixed(iv)),
    h("span.flags", {}, edited && h("span.edited", {}, "edited"),
      flags.map((flag) => h("span", { class: flag, title: FILTERS[flag] }, flag)),
      h("span.size", { title: why }, why || plural(regular, "bin"))),
  );
}
