// Saving, the order of levels, and the list of keys.
import { h } from "./dom.js";
import { fixed, levelName, plural } from "./formats.js";

const KEYS = [
  ["/", "Find a feature"],
  ["[  ]", "The previous and the next feature"],
  ["D", "Drop the feature from the card, or add it"],
  ["C", "Go to the first cut or level; Tab goes on"],
  ["←  →", "Move a cut; with Shift, by the smallest step"],
  ["Enter", "Type a cut"],
  ["Delete", "Remove a cut"],
  ["↑  ↓", "Move a level to the group above or below"],
  ["Space", "Pick a level, to move several"],
  ["A,  S,  N", "Add a cut, declare special values, write a note"],
  ["Esc", "Leave a field, or abandon a drag"],
  ["Ctrl+Z,  Ctrl+Shift+Z", "Undo, redo"],
  ["Ctrl+S", "Save"],
];

export function form(submit, props, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit(Object.fromEntries(new FormData(event.target, event.submitter)), event.target);
  };
  return h("form", { onsubmit, autocomplete: "off", ...props }, children);
}

function closeButton(text) {
  return h("button", { type: "button", onclick: ({ target }) => target.closest("dialog").close() }, text);
}

export function saveDialog(app) {
  const { saved } = app;
  return h("dialog", { "data-dialog": "save", "aria-label": "Save", onclose: () => app.set({ error: null }) },
    saved ? afterSaving(app) : beforeSaving(app));
}

// Enter only ever asks. Replacing takes a button of its own, away from where Save was.
function beforeSaving(app) {
  const { question, saving } = app;
  const save = async (folder, confirmed) => {
    if (app.saving) return;
    app.set({ folder, saving: true });
    await app.edit("save", { folder, confirmed });
    app.set({ saving: false });
    app.focus("dialog[open] [data-next]");
  };
  const what = app.card.absence ? "the bins as settings and as a model" : "the bins and the settings, and builds the card from all the rows";
  return form(
    ({ folder }) => save(folder, false),
    {},
    h("h2", {}, app.card.absence ? "Save the bins" : "Save the bins and the card"),
    h("p.faint", {}, `Writes ${what}. ${app.about.confinement}`),
    h("label", {}, "Folder", h("input", {
      name: "folder", value: app.folder, required: true,
      oninput: ({ target }) => app.set({ folder: target.value, question: null, error: null }),
    })),
    h("p.status.error", { hidden: !question && !app.error, role: "alert" }, question || app.error),
    h("footer", {},
      question && h("button.danger", { type: "button", onclick: () => save(app.folder, true) }, "Replace"),
      closeButton("Cancel"),
      h("button.primary", { "aria-disabled": String(Boolean(saving)) }, saving ? "Saving…" : "Save")),
  );
}

function afterSaving({ saved }) {
  const copy = async ({ target }) => {
    getSelection().selectAllChildren(target.closest("dialog").querySelector("pre"));
    await navigator.clipboard?.writeText(saved.command);
  };
  const { card } = saved;
  return [
    h("h2", {}, `Saved to ${saved.folder}`),
    saved.warning && h("p.status.error", {}, saved.warning),
    card && h("p", {}, `The card has ${plural(card.features, "feature")} and a Gini of `, h("b", {}, fixed(card.gini, 4)),
      ` on the holdout. It is in ${saved.folder}/card, with its report.`),
    h("p", {}, card ? "This command builds the same card:" : "Build a scorecard on these bins with:"),
    h("pre", {}, saved.command.split(" ").map((word, index) => [index ? " " : "", h("span", {}, word)])),
    h("p.faint", {}, saved.advice),
    h("footer", {}, h("button", { onclick: copy, "data-next": true }, "Copy"), closeButton("Close")),
  ];
}

export function orderDialog(app) {
  const { ordering } = app;
  const move = (level, to) => {
    if (to < 0 || to >= ordering.length) return;
    const others = ordering.filter((other) => other !== level);
    app.set({ ordering: [...others.slice(0, to), level, ...others.slice(to)] });
    app.focus(`[data-place="${to}"]`);
  };
  const row = (level, place) => h("li", {
    tabindex: 0, draggable: "true", "data-place": place,
    ondragstart(event) {
      app.lifted = level;
      event.dataTransfer.setData("application/x-woe-levels", "");
    },
    ondragend: () => (app.lifted = null),
    ondragover: (event) => app.lifted != null && event.preventDefault(),
    ondrop: () => move(app.lifted, place),
    onkeydown(event) {
      const to = { ArrowUp: place - 1, ArrowDown: place + 1, Home: 0, End: ordering.length - 1 }[event.key];
      if (to == null) return;
      event.preventDefault();
      move(level, to);
    },
  }, levelName(level));
  const apply = ({ target }) => {
    target.closest("dialog").close();
    app.edit("set_order", { levels: ordering });
  };
  return h(
    "dialog",
    { "data-dialog": "order", "aria-label": "Order of the levels" },
    h("h2", {}, "Order of the levels"),
    h("p.faint", {}, "Drag a level, or move it with ↑ and ↓. The levels are then grouped again, with only neighbours joined."),
    h("ol.order", {}, ordering.map(row)),
    h("footer", {}, closeButton("Cancel"), h("button.primary", { onclick: apply }, "Set the order")),
  );
}

export function keysDialog() {
  return h(
    "dialog",
    { "data-dialog": "keys", "aria-label": "Keys" },
    h("h2", {}, "Keys"),
    h("dl.keys", {}, KEYS.map(([keys, what]) => [h("dt", {}, keys), h("dd", {}, what)])),
    h("footer", {}, closeButton("Close")),
  );
}
