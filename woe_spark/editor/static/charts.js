// The fine counts behind the bins, with the cuts to drag, and the WOE of each bin.
import { h } from "./dom.js";
import { compact, count, fixed, levelName, percent, roundSteps, shorten } from "./formats.js";

const LEFT = 42;
const LETTER = 6.4;

// The charts grow with the window. Event rates are drawn above the rows.
function layout(app) {
  const height = Math.round(Math.min(Math.max(app.root.clientHeight - 550, 210), 440));
  const divide = Math.round(height * 0.6);
  const [rates, rows] = [{ top: 42, bottom: divide }, { top: divide + 16, bottom: height - 22 }];
  return { height, rates, rows, column: { y: 26, height: rows.bottom - 26 } };
}

export function fineChart(app) {
  const { feature } = app;
  const { height, rates, rows, column } = layout(app);
  const width = app.widths.fine;
  const barWidth = (width - LEFT - 6) / Math.max(feature.bars.length, 1);
  const x = (at) => LEFT + at * barWidth;
  const spans = binSpans(feature);
  const rateSteps = roundSteps(topRate(feature), 4);
  const y = (rate) => rates.bottom - Math.min(rate / rateSteps.at(-1), 1) * (rates.bottom - rates.top);
  const level = (name, span, rate) =>
    rate != null && h(`line.${name}`, { x1: x(span.from), x2: x(span.to), y1: y(rate), y2: y(rate) });

  // The chart's position under the pointer, and how far to either side a rounder cut may be taken.
  const place = (event) => ({
    at: (event.clientX - event.currentTarget.closest("svg").getBoundingClientRect().left - LEFT) / barWidth,
    reach: Math.min(3 / barWidth, 0.45),
    scale: app.scale,
  });

  return h(
    "svg.fine",
    { width, height, role: "group", "aria-label": "Fine counts and event rate", ...pointerEvents(app, place) },
    h("g", {}, spans.map((span, index) =>
      h("rect.band", { class: index % 2 && "odd", x: x(span.from), width: x(span.to) - x(span.from), ...column }))),
    h("g", {}, rateSteps.map((rate) => gridLine(y(rate), width, `${+(100 * rate).toPrecision(4)}%`))),
    histogram(app, x, y, rateSteps.at(-1)),
    h("g", {}, spans.map((span) => [
      level("bin-rate", span, span.bin.rate),
      level("holdout-rate", span, span.bin.holdout?.rate),
    ])),
    h("g", { transform: `translate(0 ${rows.bottom + 15})` },
      feature.cuts ? ticks(feature.ticks, x, width) : levelTicks(feature.bars, x, barWidth)),
    h("g", {}, spans.map((span) => binNumber(span, x))),
    h("g", {}, feature.cuts && cutHandles(app, x, width)),
  );
}

// Where each bin lies along the bars.
function binSpans({ bins, bars, cuts }) {
  if (cuts) {
    const edges = [0, ...cuts.map((cut) => cut.at), bars.length];
    return bins.filter((bin) => bin.kind === "range").map((bin, i) => ({ bin, from: edges[i], to: edges[i + 1] }));
  }
  const parts = bars.map((bar) => bar.part);
  const spans = bins.map((bin) => ({ bin, from: parts.indexOf(bin.part), to: parts.lastIndexOf(bin.part) + 1 }));
  return spans.filter((span) => span.to);
}

// A bar of a few rows can have any rate, and must not flatten the rest.
function topRate({ bars, bins }) {
  const total = bars.reduce((sum, bar) => sum + bar.count, 0);
  const solid = bars.filter((bar) => bar.count >= total / 200);
  const drawn = bins.filter((bin) => bin.kind === "range" || bin.kind === "levels");
  return Math.max(...[...solid, ...drawn, ...drawn.map((bin) => bin.holdout)].map((one) => one?.rate ?? 0)) || 1;
}

function gridLine(y, width, text) {
  return [h("line.grid", { x1: LEFT, x2: width - 6, y1: y, y2: y }), h("text.end", { x: LEFT - 6, y: y + 4 }, text)];
}

function histogram(app, x, y, highestRate) {
  const { bars, cuts } = app.feature;
  const { rows, column } = layout(app);
  const width = app.widths.fine;
  const [tallest = 1, second] = bars.map((bar) => bar.count).sort((a, b) => b - a);
  // One value that most rows share is cut off, and labelled.
  const top = bars.length > 12 && tallest > 4 * second ? 1.5 * second : tallest;
  const height = (size) => Math.min(size / top, 1) * (rows.bottom - rows.top);
  const step = x(1) - x(0);
  const barWidth = Math.min(step > 4 ? step - 1.5 : step, 56);
  const drawn = bars.map((bar, index) => {
    const middle = x(index + 0.5);
    const box = (tall) => ({ x: middle - barWidth / 2, width: barWidth, y: rows.bottom - tall, height: tall });
    const radius = (bars.length > 20 ? 1.2 : 2.2) + 2.6 * Math.sqrt(Math.min(bar.count / top, 1));
    return h(
      "g.bar",
      { class: !cuts && app.picked.has(bar.label) && "picked", onclick: cuts ? null : () => app.pick(bar.label) },
      h("title", {}, bar.count ? `${bar.label}\n${count(bar.count)} rows, event rate ${percent(bar.rate)}` : ""),
      h("rect.hover", { x: x(index), width: step, ...column }),
      h("rect.rows", box(bar.count && Math.max(height(bar.count), 1))),
      h("rect.events", box(height(bar.events))),
      bar.count > top && h("path.break", { d: `M${middle - barWidth / 2} ${rows.top + 10}l${barWidth} -4` }),
      bar.count > top && h("text.middle", { x: Math.max(middle, LEFT + 16), y: rows.top - 2 }, compact(bar.count)),
      bar.rate > highestRate
        ? h("path.dot", { d: `M${middle} ${y(bar.rate) - 5}l2.5 5h-5z` })
        : bar.rate != null && h("circle.dot", { cx: middle, cy: y(bar.rate), r: radius }),
    );
  });
  return h("g", {}, gridLine(rows.top, width, compact(top)), gridLine(rows.bottom, width, "0"), drawn);
}

function ticks(all, x, width) {
  let free = 0;
  return all.map(({ at, text }) => {
    const half = (text.length * LETTER) / 2;
    if (x(at) - half < free || x(at) + half > width) return null;
    free = x(at) + half + 10;
    return h("text.middle", { x: x(at) }, text);
  });
}

function levelTicks(bars, x, barWidth) {
  const room = Math.floor(barWidth / LETTER) - 1;
  if (room < 3) return [];
  return bars.map((bar, i) => h("text.middle", { x: x(i + 0.5) }, shorten(levelName(bar.label), room)));
}

function binNumber({ bin, from, to }, x) {
  const name = bin.kind === "other" ? "other" : String(bin.part + 1);
  return x(to) - x(from) > name.length * LETTER + 4 && h("text.middle", { x: x((from + to) / 2), y: 37 }, name);
}

function cutHandles(app, x, width) {
  const { cuts, bars } = app.feature;
  const { rows, column } = layout(app);
  const halves = cuts.map((cut) => (cut.text.length * LETTER) / 2 + 7);
  // Labels make room for each other, and lean towards their lines.
  const middles = cuts.map((cut) => x(cut.at));
  const fits = halves.reduce((sum, half) => sum + 2 * half + 2, 0) <= width;
  for (let pass = 0; fits && pass < 30; pass++) {
    middles.forEach((_, i) => {
      const overlap = i ? middles[i - 1] + halves[i - 1] + halves[i] + 2 - middles[i] : 0;
      if (overlap > 0) [middles[i - 1], middles[i]] = [middles[i - 1] - overlap / 2, middles[i] + overlap / 2];
      middles[i] = Math.min(Math.max(middles[i], halves[i]), width - halves[i]);
    });
  }
  return cuts.map((cut, index) =>
    h(
      "g.cut",
      {
        class: [app.drag?.index === index && "dragged", !fits && "crowded"].filter(Boolean).join(" "),
        "data-cut": index, tabindex: 0, role: "slider", "aria-label": `Cut ${index + 1}`, "aria-valuetext": cut.text,
        "aria-valuenow": cut.at, "aria-valuemin": 0, "aria-valuemax": bars.length,
        onkeydown: (event) => cutKey(app, event, index),
      },
      h("rect.grip", { x: x(cut.at) - 5, width: 10, ...column }),
      h("path", { d: `M${middles[index]} 20L${x(cut.at)} ${column.y}V${rows.bottom}` }),
      h("rect.tag", { x: middles[index] - halves[index], width: 2 * halves[index], y: 2, height: 18, rx: 4 }),
      h("text.middle", { x: middles[index], y: 15 }, cut.text),
    ));
}

function removeCut(app, index) {
  app.edit("remove_cut", { text: app.feature.cuts[index].text });
}

function cutKey(app, event, index) {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step) app.edit("step_cut", { index, step, fine: event.shiftKey, scale: app.scale });
  else if (event.repeat) return;
  else if (event.key === "Delete" || event.key === "Backspace") removeCut(app, index);
  else if (event.key === "Enter") app.focus(`input[data-cut="${index}"]`);
  else return;
  event.preventDefault();
}

function pointerEvents(app, place) {
  if (!app.feature.cuts) return {};
  return {
    onpointerdown(event) {
      const handle = event.target.closest("[data-cut]");
      if (!handle || event.button) return;
      const index = +handle.dataset.cut;
      app.drag = { index, x: event.clientX, offset: app.feature.cuts[index].at - place(event).at };
      handle.setPointerCapture(event.pointerId);
    },
    onpointermove(event) {
      const { drag } = app;
      if (!drag || (!drag.to && Math.abs(event.clientX - drag.x) < 3)) return;
      const to = place(event);
      drag.to = { ...to, at: to.at + drag.offset, index: drag.index };
      app.preview("place_cut", drag.to);
    },
    onpointerup: () => app.endDrag(true),
    onpointercancel: () => app.endDrag(false),
    ondblclick(event) {
      const handle = event.target.closest("[data-cut]");
      if (handle) removeCut(app, +handle.dataset.cut);
      else app.edit("place_cut", place(event));
    },
  };
}

export function woeChart(app) {
  const bins = app.feature.bins.filter((bin) => bin.count || bin.kind !== "other");
  const { height, rows } = layout(app);
  const width = app.widths.woe;
  const values = bins.flatMap((bin) => [bin.woe, bin.holdout?.woe ?? 0, bin.card_woe, bin.counted_woe]);
  const [lowest, highest] = [Math.min(...values, -0.01), Math.max(...values, 0.01)];
  const step = roundSteps(highest - lowest, 6)[1];
  const [first, last] = [Math.floor(lowest / step), Math.ceil(highest / step)];
  const y = (woe) => rows.bottom - ((woe / step - first) / (last - first)) * (rows.bottom - 12);
  const slot = (width - LEFT - 6) / bins.length;
  const barWidth = Math.min(slot * 0.7, 44);
  const grid = Array.from({ length: last - first + 1 }, (_, index) => +((first + index) * step).toPrecision(6));
  const drawn = bins.map((bin, index) => {
    const middle = LEFT + (index + 0.5) * slot;
    const regular = bin.part < app.feature.regular;
    // A special value of 1 must not pass for the first bin.
    const own = bin.kind === "special" ? `=${bin.own_label}` : bin.own_label;
    const name = regular ? String(bin.part + 1) : shorten(own, Math.floor(slot / LETTER));
    const across = (woe) => ({ x1: middle - barWidth / 2, x2: middle + barWidth / 2, y1: y(woe), y2: y(woe) });
    return h(
      "g",
      {},
      h("title", {}, `${bin.label}\nWOE ${fixed(bin.card_woe)}`),
      h("rect.woe", {
        class: bin.by_hand ? "by-hand" : !regular && "apart",
        x: middle - barWidth / 2, width: barWidth, rx: 2,
        y: y(Math.max(bin.card_woe, 0)), height: Math.max(Math.abs(y(bin.card_woe) - y(0)), 1),
      }),
      (bin.by_hand || bin.card_woe !== bin.woe) && h("line.bin-rate", across(bin.counted_woe)),
      bin.holdout?.woe != null && h("circle.holdout-dot", { cx: middle, cy: y(bin.holdout.woe), r: 3.5 }),
      slot > 12 && h("text.middle", { x: middle, y: rows.bottom + 15 }, name),
    );
  });
  return h(
    "svg",
    { width, height, role: "img", "aria-label": "WOE of each bin" },
    h("g", {}, grid.map((woe) => gridLine(y(woe), width, String(woe).replace("-", "−")))),
    h("line.zero", { x1: LEFT, x2: width - 6, y1: y(0), y2: y(0) }),
    h("g", {}, drawn),
  );
}
