// The page around the charts and the table.
import { cardBar, cardPlace, difference } from "./card.js";
import { fineChart, woeChart } from "./charts.js";
import { form, keysDialog, orderDialog, saveDialog } from "./dialogs.js";
import { h } from "./dom.js";
import { count, fixed, plural } from "./formats.js";
import { featureList } from "./list.js";
import { binTable, binTitle, menu } from "./table.js";

const TRENDS = ["auto", "ascending", "descending", "peak", "valley", "none"];

export function page(app) {
  if (!app.feature) return [h("p.waiting", {}, app.error || "Opening…")];
  return [topBar(app), featureList(app), cardBar(app), featurePanel(app), saveDialog(app), orderDialog(app), keysDialog()];
}

function topBar(app) {
  const { name, target, event, rows, holdout_rows } = app.about;
  const facts = [name, `${target} = ${event.join(", ")}`, plural(rows, "row"), holdout_rows && `${count(holdout_rows)} held out`];
  const button = (text, enabled, onclick) => h("button", { "aria-disabled": String(!enabled), onclick }, text);
  return h(
    "header.top",
    {},
    h("b", {}, "Scorecard editor"),
    h("span.facts", {}, facts.filter(Boolean).join("  ·  ")),
    h("span.busy", {}, "Waiting for Python…"),
    app.recovery_error && h("span.mark", { title: app.recovery_error }, "no draft is kept"),
    h("span.unsaved", {}, app.unsaved ? `${plural(app.unsaved, "feature")} unsaved` : ""),
    button("Undo", app.can_undo, () => app.edit("undo")),
    button("Redo", app.can_redo, () => app.edit("redo")),
    button("Keys", true, () => app.showDialog("keys")),
    h("button.primary", { onclick: () => app.showDialog("save") }, "Save…"),
  );
}

function featurePanel(app) {
  const { feature } = app;
  if (feature.fixed) return h("div.feature", {}, heading(app), h("p.waiting", {}, `This feature cannot be edited. ${feature.fixed}`));
  const hasHoldout = Boolean(feature.bins[0].holdout);
  const key = (name, text) => h("span.key", { class: name }, text);
  return h(
    "div.feature",
    {},
    heading(app),
    cardPlace(app),
    h("div.tools", { key: feature.name }, searchForm(app), feature.cuts ? rangeTools(app) : levelTools(app)),
    h(
      "div.charts",
      {},
      h("figure", { "data-chart": "fine" },
        h("figcaption", {}, h("b", {}, "Event rate and rows"), key("line", "bin"), hasHoldout && key("dashed", "holdout"),
          key("events", "events"), feature.has_scales && scaleSwitch(app)),
        fineChart(app)),
      h("figure", { "data-chart": "woe" },
        h("figcaption", {}, h("b", {}, "WOE"), hasHoldout && key("ring", "holdout")),
        woeChart(app)),
    ),
    statusLine(app),
    h("div.scroll", {}, binTable(app)),
    h("ul.warnings", {}, feature.warnings.map((warning) => h("li", {}, warning))),
    h("textarea", {
      key: feature.name, value: app.notes.get(feature.name) ?? feature.note, rows: 1, "aria-label": "Note", placeholder: "Note: why these bins?",
      oninput: ({ target }) => app.notes.set(feature.name, target.value),
      onblur: () => app.sendNotes(),
    }),
  );
}

function heading(app) {
  const { feature } = app;
  const figure = (name, ...value) => h("div", {}, h("dt", {}, name), h("dd", {}, value));
  const trend = feature.trend === "none" ? "no trend" : feature.trend;
  const facts = [feature.type, feature.fixed ? "" : plural(feature.regular, "bin"), trend, feature.strength];
  // On a laptop the warnings lie below the edge of the window.
  const warnings = feature.warnings?.length > 0 && h("button.mark", {
    title: feature.warnings.join("\n"), onclick: () => app.root.querySelector(".warnings").scrollIntoView({ block: "nearest" }),
  }, plural(feature.warnings.length, "warning"));
  return h(
    "div.heading",
    {},
    h("div.title", {}, h("h2", {}, feature.name), h("span.faint", {}, facts.filter(Boolean).join(" · ")), warnings),
    h(
      "dl",
      {},
      figure("IV", fixed(feature.iv, 4)),
      figure("Since the start", difference(feature.iv, feature.start_iv)),
      feature.holdout_iv != null && figure("Holdout IV", feature.holdout_exact ? "" : "≈ ", fixed(feature.holdout_iv, 4)),
    ),
    h("button", {
      "aria-disabled": String(!feature.edited), title: "Back to this feature's starting bins", onclick: () => app.edit("reset"),
    }, "Reset"),
  );
}

function searchForm(app) {
  const wanted = { ...app.feature.search, ...app.wanted };
  const field = (name, label) =>
    ({ name, value: wanted[name], "aria-label": label, onchange: ({ target }) => (app.wanted[name] = target.value) });
  const bins = (name, label) => h("input", { ...field(name, label), type: "number", min: 1, max: 64, required: true });
  const search = async (values) => {
    if (!(await app.edit("search", { trend: wanted.trend, ...values })).error) app.wanted = {};
  };
  const order = () => {
    app.ordering = app.feature.order;
    app.showDialog("order");
  };
  return form(
    search,
    {},
    app.feature.has_order && h("label", {}, "Trend", h("select", field("trend", "Trend"), TRENDS.map((one) => h("option", {}, one)))),
    app.feature.order?.length > 0 && h("button", { type: "button", onclick: order }, "Order…"),
    h("label", {}, "Bins", bins("min_bins", "Fewest bins")),
    h("label", {}, "to", bins("max_bins", "Most bins")),
    h("button", {}, "Search again"),
  );
}

// The field is emptied once its edit has been made.
function entryForm(name, label, edit, ...buttons) {
  const submit = async (values, element) => {
    if (!(await edit(values[name], values)).error) element.reset();
  };
  return form(submit, { class: "joined" }, h("input", { name, required: true, placeholder: label, "aria-label": label }), buttons);
}

function specialForm(app) {
  const declare = (text, { all }) =>
    all ? app.edit("declare_special_in_all", { text }) : app.edit("declare_special", { values: [text] });
  return entryForm("special", "Special values", declare,
    h("button", { title: "Give each value a bin of its own. Write several like -9, -8" }, "Declare"),
    h("button", { name: "all", value: "yes", title: "Declare them in every feature that has them" }, "In all"));
}

function rangeTools(app) {
  return [entryForm("cut", "New cut", (text) => app.edit("type_cut", { text }), h("button", {}, "Add")), specialForm(app)];
}

function levelTools(app) {
  const find = ({ target }) => {
    app.find = target.value;
    app.edit("show");
  };
  return [
    app.feature.levels > 20 && h("input", { type: "search", placeholder: "Find a level", "aria-label": "Find a level", oninput: find }),
    specialForm(app),
  ];
}

function scaleSwitch(app) {
  const option = (scale, text, title) =>
    h("button", { title, "aria-pressed": String(app.scale === scale), onclick: () => app.rescale(scale) }, text);
  return h("span.switch", { role: "group", "aria-label": "Bars" },
    option("value", "Equal width", "An axis of values"), option("rank", "Equal rows", "Spreads out a skewed feature"));
}

function statusLine(app) {
  const { feature, picked } = app;
  const hint = feature.cuts
    ? "Drag a cut to move it. Double-click to add one, or on a cut to remove it."
    : "Drag a level to another row, or click levels to pick them.";
  const groups = feature.bins.filter((bin) => bin.kind === "levels").map((bin) => [bin.part, binTitle(app, bin)]);
  const move = (to) => app.moveLevels([...picked], isNaN(to) ? to : +to);
  const special = () => app.edit("declare_special", { values: [...picked] }).then(() => app.set({ picked: new Set() }));
  const text = app.error || app.notice || (picked.size ? `${plural(picked.size, "level")} picked` : hint);
  return h(
    "div.status",
    { class: app.error ? "error" : (app.notice || picked.size) && "notice" },
    h("span", { role: "status" }, text),
    picked.size > 0 && [
      menu("Move to…", "Move the picked levels to", [...groups, ["other", "other"]], move),
      h("button", { onclick: () => move("new") }, "New group"),
      h("button", { onclick: special }, "Make special"),
      h("button.bare", { onclick: () => app.set({ picked: new Set() }) }, "Clear"),
    ],
  );
}
