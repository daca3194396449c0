// The table of bins, in which cuts and WOE are typed and levels are moved.
import { isOnCard } from "./card.js";
import { h } from "./dom.js";
import { count, fixed, levelName, percent, shorten } from "./formats.js";

export function binTable(app) {
  const { feature } = app;
  const rows = app.about.weighted ? "Weight" : "Rows";
  const hasHoldout = Boolean(feature.bins[0].holdout);
  const heads = (names) => names.map((name, index) => h("th", { scope: "col", class: !index && "first" }, name));
  return h(
    "table",
    { key: feature.name },
    h(
      "thead",
      {},
      hasHoldout &&
        h("tr.sides", {}, h("td", { colspan: feature.cuts ? 3 : 2 }), !app.card.absence && h("th.first", {}, "Card"),
          h("th.first", { colspan: 6 }, "Training"), h("th.first.holdout", { colspan: 4 }, "Holdout"), h("td", {})),
      h(
        "tr",
        {},
        h("th.text", { scope: "col", colspan: 2 }, "Bin"),
        feature.cuts && h("th", { scope: "col" }, "Upper cut"),
        !app.card.absence && heads(["Points"]),
        heads([rows, "Share", "Events", "Rate", "WOE", "IV"]),
        hasHoldout && heads([rows, "Events", "Rate", "WOE"]),
        h("td", {}),
      ),
    ),
    h("tbody", {}, feature.bins.map((bin) => binRow(app, bin))),
  );
}

function binRow(app, bin) {
  const { feature } = app;
  const regular = bin.part < feature.regular;
  const takesLevels = bin.kind === "levels" || bin.kind === "other";
  const { holdout } = bin;
  const about = holdout?.uncertain_rows ? "≈ " : "";
  return h(
    "tr",
    { class: !regular && "apart", ...(takesLevels && dropEvents(app, regular ? bin.part : "other")) },
    h("td.index", {}, regular && bin.part + 1),
    h("th.text", { scope: "row" }, h("div.bin", {}, binName(app, bin), guests(app, bin),
      bin.marks.map((mark) => h("span.mark", { class: mark === "empty" && "quiet" }, mark)))),
    feature.cuts && h("td", {}, bin.part < feature.cuts.length && cutField(app, bin.part)),
    !app.card.absence && h("td.points", {}, points(app, bin)),
    h("td.first", {}, count(bin.count)),
    h("td", {}, percent(bin.share)),
    h("td", {}, count(bin.events)),
    h("td", {}, percent(bin.rate)),
    h("td", {}, woeField(app, bin)),
    h("td", {}, fixed(bin.iv)),
    holdout && [
      h("td.first.faint", {}, about + count(holdout.count)),
      h("td.faint", {}, count(holdout.events)),
      h("td.faint", {}, percent(holdout.rate)),
      h("td.faint", {}, fixed(holdout.woe)),
    ],
    h("td.actions", {}, regular ? mergeButton(app, bin) : bin.kind !== "other" && mergeMenu(app, bin)),
  );
}

// A bin that an edit has just made has none until the card is refitted.
function points(app, { label }) {
  const { name } = app.feature;
  const value = isOnCard(app, name) ? app.card.points[name][label] : null;
  return typeof value === "number" ? fixed(value, Number.isInteger(value) ? 0 : 1) : "–";
}

function binName(app, bin) {
  if (bin.kind !== "levels" && bin.kind !== "other") {
    const remove = () => app.edit("undeclare_special", { label: bin.own_label });
    if (bin.kind !== "special") return h("span.name", {}, bin.own_label);
    return h("span.guest", {}, h("span.faint", {}, "special"), bin.own_label,
      h("button.bare", { "aria-label": `Make ${bin.own_label} ordinary`, title: "Make it ordinary", onclick: remove }, "×"));
  }
  const levels = app.feature.bars.filter((bar) => bar.part === bin.part);
  const hidden = app.feature.hidden_levels[bin.part];
  return [
    bin.kind === "other" ? h("span.name", {}, "other") : !levels.length && !hidden && h("span.name", {}, bin.own_label),
    ...levels.map((bar) => levelChip(app, bar)),
    hidden && h("span.faint", {}, `${levels.length ? "+ " : ""}${count(hidden)} not shown`),
  ];
}

function guests(app, bin) {
  return bin.guests.map((label) =>
    h("span.guest", {}, `+ ${label}`, h("button.bare", {
      "aria-label": `Set ${label} apart`, title: "Give it its own bin again",
      onclick: () => app.edit("merge_into", { label, into: null }),
    }, "×")));
}

function levelChip(app, bar) {
  const moving = () => (app.picked.has(bar.label) ? [...app.picked] : [bar.label]);
  return h("button.level", {
    draggable: "true", "aria-pressed": String(app.picked.has(bar.label)), "data-level": bar.label,
    title: `${bar.label}\n${count(bar.count)} rows, event rate ${percent(bar.rate)}`,
    onclick: () => app.pick(bar.label),
    ondragstart(event) {
      app.carried = moving();
      event.dataTransfer.setData("application/x-woe-levels", "");
    },
    ondragend: () => (app.carried = null),
    async onkeydown(event) {
      const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
      if (!step) return;
      event.preventDefault();
      const { regular } = app.feature;
      const to = Math.min(bar.part, regular) + step;
      if (to < 0 || to > regular) return;
      await app.moveLevels(moving(), to === regular ? "new" : to);
      app.focus(`[data-level="${CSS.escape(bar.label)}"]`);
    },
  }, shorten(levelName(bar.label), 40));
}

function dropEvents(app, to) {
  const light = (event, on) => event.currentTarget.toggleAttribute("data-target", on);
  return {
    ondragover(event) {
      if (!app.carried) return;
      event.preventDefault();
      light(event, true);
    },
    ondragleave: (event) => light(event, false),
    ondrop(event) {
      event.preventDefault();
      light(event, false);
      if (app.carried) app.moveLevels(app.carried, to);
    },
  };
}

function cutField(app, index) {
  const { cuts } = app.feature;
  return h("input.cell", {
    value: cuts[index].text, "data-cut": index, "aria-label": `Upper cut of bin ${index + 1}`,
    style: `width: ${Math.max(6, ...cuts.map((cut) => cut.text.length)) + 2.5}ch`,
    onchange: ({ target }) =>
      target.value.trim() ? app.edit("type_cut", { index, text: target.value }) : app.edit("remove_cut", { text: cuts[index].text }),
  });
}

function woeField(app, bin) {
  const counted = `the counted ${fixed(bin.counted_woe)}`;
  const cautious = bin.card_woe !== bin.woe;
  const hint = cautious ? `The card takes this in place of ${counted}. Type to set it by hand.` : "Type to set it by hand";
  return h("input.cell", {
    class: bin.by_hand ? "by-hand" : cautious && "cautious", value: fixed(bin.card_woe), "aria-label": `WOE of ${bin.label}`,
    title: bin.by_hand ? `Set by hand. Empty it for ${counted}.` : hint,
    onchange: ({ target }) => app.edit("set_woe", { label: bin.label, text: target.value }),
  });
}

// Pressing the button sends a cut that was being typed, which may reorder the rows before the click ends.
// So the cut to remove is the one that stood in this row when the press began.
function mergeButton(app, bin) {
  const cutBeside = (button) => button.closest("tr").querySelector("input[data-cut]")?.value;
  const merge = ({ target, detail }) => {
    const text = detail ? app.pressedCut : cutBeside(target);
    if (app.feature.cuts) app.edit("remove_cut", { text });
    else app.edit("merge_next", { index: bin.part });
  };
  return bin.part + 1 < app.feature.regular && h("button.bare", {
    "aria-label": `Merge bin ${bin.part + 1} with the next`, title: "Merge with the next bin",
    onpointerdown: ({ target }) => (app.pressedCut = cutBeside(target)),
    onclick: merge,
  }, "Merge ↓");
}

function mergeMenu(app, bin) {
  return menu("Merge…", `Merge ${bin.own_label} into`,
    app.feature.bins.filter((other) => other !== bin).map((other) => [other.part, binTitle(app, other)]),
    (into) => app.edit("merge_into", { label: bin.own_label, into: +into }));
}

export function binTitle(app, bin) {
  return `${bin.part < app.feature.regular ? `${bin.part + 1}: ` : ""}${shorten(bin.label, 48)}`;
}

// A list of commands. Left alone, an arrow key would run the first of them unseen.
export function menu(text, label, options, choose) {
  return h("select.menu", {
    value: "", "aria-label": label,
    onchange: ({ target }) => choose(target.value),
    onkeydown(event) {
      if (!event.key.startsWith("Arrow") || !event.target.showPicker) return;
      event.preventDefault();
      event.target.showPicker();
    },
  }, h("option", { value: "", hidden: true }, text), options.map(([value, name]) => h("option", { value }, name)));
}
