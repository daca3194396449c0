// The editor: sends what the user does to Python, and draws the reply.
import { isOnCard } from "./card.js";
import { patch } from "./dom.js";
import { matching } from "./list.js";
import { page } from "./panels.js";

const SHORTCUT_TARGETS = {
  "/": "input.find",
  c: "g.cut, button.level",
  a: "input[name=cut]",
  s: "input[name=special]",
  n: "textarea",
};

const TYPED_EDITS = ["type_cut", "set_woe"];
const CARD_POLL_MS = 60;
const NO_ANSWER = "The editor does not answer. See the terminal in which it was started.";

class App {
  features = [];
  widths = { fine: 600, woe: 300 };
  card = { busy: true };
  query = "";
  filter = null;
  ordering = [];
  // By feature, the notes that were typed and that Python has not yet accepted.
  notes = new Map();
  find = "";
  picked = new Set();
  // Search settings that were typed but not yet used.
  wanted = {};
  #queue = Promise.resolve();
  #waiting = 0;
  #nextPreview = null;
  #cardWatch = 0;
  // A click on another feature or on Save also sends what was being typed, whose refusal must not vanish unread.
  #refusal = null;

  constructor(root, send) {
    this.root = root;
    this.send = send;
    root.onkeydown = (event) => this.#shortcut(event);
    // The second click of a double click would act on whatever the first one put under the pointer.
    root.addEventListener("click", (event) => {
      if (event.detail < 2 || !event.target.closest("table button:not(.level), .status button, dialog button")) return;
      event.preventDefault();
      event.stopPropagation();
    }, { capture: true });
    // A note is sent when the focus leaves it, which a reload does not wait for.
    addEventListener("beforeunload", () => root.querySelector("textarea:focus")?.blur());
    new ResizeObserver(() => requestAnimationFrame(() => this.draw())).observe(root);
    this.#ask(() => ({ do: "open" }));
  }

  draw() {
    const hadFocus = this.root.contains(document.activeElement);
    patch(this.root, page(this));
    const charts = [...this.root.querySelectorAll("[data-chart]")];
    const resized = charts.filter((chart) => chart.clientWidth > 100 && chart.clientWidth !== this.widths[chart.dataset.chart]);
    for (const chart of resized) this.widths[chart.dataset.chart] = chart.clientWidth;
    if (resized.length) patch(this.root, page(this));
    // The keys must go on working when an edit removes the control that made it.
    if (hadFocus && !this.root.contains(document.activeElement)) this.root.focus({ preventScroll: true });
  }

  set(changes) {
    Object.assign(this, changes);
    this.draw();
  }

  focus(selector) {
    const element = this.root.querySelector(selector);
    element?.focus();
    element?.select?.();
  }

  // Requests go one at a time and in order, each built when its turn comes.
  #ask(build) {
    this.#waiting++;
    this.root.ariaBusy = "true";
    const turn = this.#queue.then(async () => {
      const request = build();
      const reply = await this.send({ revision: this.revision, find: this.find, ...request }).catch(() => ({ error: NO_ANSWER }));
      this.root.ariaBusy = String(--this.#waiting > 0);
      this.#take(reply, request);
      return reply;
    });
    this.#queue = turn.catch(reportError);
    return turn;
  }

  #take(reply, request) {
    const { feature } = reply;
    const changed = feature && feature.name !== this.feature?.name;
    const mayChangeCard = reply.revision != null && reply.revision !== this.revision;
    const unread = changed && request.do === "show" ? this.#refusal : null;
    this.#refusal = reply.error && TYPED_EDITS.includes(request.do) ? `${request.feature}: ${reply.error}` : null;
    Object.assign(this, { error: unread, notice: null, question: null }, reply);
    if (changed) Object.assign(this, { picked: new Set(), wanted: {}, find: "" });
    if (mayChangeCard || (feature && this.card.busy)) this.#watchCard();
    if (feature && !this.#waiting) this.chosen = feature.name;
    if (feature && !request.preview) {
      const { name, iv, regular, flags, edited } = feature;
      this.features = this.features.map((entry) => (entry.name === name ? { name, iv, regular, flags, edited } : entry));
    }
    this.draw();
    if (changed) this.#revealChosen();
  }

  // Python refits the card on the side, so these requests do not queue with the edits.
  async #watchCard() {
    const watch = ++this.#cardWatch;
    this.card = { ...this.card, busy: true };
    while (this.card.busy) {
      const { card } = await this.send({ do: "card" }).catch(() => ({}));
      if (watch !== this.#cardWatch || !card) return;
      if (!card.busy || !this.card.points) this.set({ card });
      if (card.busy) await new Promise((resolve) => setTimeout(resolve, CARD_POLL_MS));
      if (watch !== this.#cardWatch) return;
    }
  }

  // A note stays in its box until Python has it, and is sent again at the next chance.
  sendNotes() {
    const chosen = this.chosen;
    for (const [name, text] of this.notes) {
      this.edit("write_note", { text }, name).then(({ error }) => {
        if (!error && this.notes.get(name) === text) this.notes.delete(name);
      });
    }
    if ([...this.notes.keys()].some((name) => name !== chosen)) this.edit("show", {}, chosen);
  }

  // scrollIntoView would also scroll the notebook.
  #revealChosen() {
    this.root.querySelector(".feature").scrollTop = 0;
    const row = this.root.querySelector("li[aria-selected=true]");
    const list = row?.parentNode;
    if (list) list.scrollTop = Math.min(Math.max(list.scrollTop, row.offsetTop + row.offsetHeight - list.clientHeight), row.offsetTop);
  }

  edit(action, values = {}, feature = this.chosen) {
    return this.#ask(() => ({ do: action, arguments: values, feature }));
  }

  // However fast the pointer moves, at most one preview waits, and it asks about the latest place.
  preview(action, values) {
    const isQueued = this.#nextPreview !== null;
    this.#nextPreview = { do: action, arguments: values, feature: this.chosen, preview: true };
    if (isQueued) return;
    this.#ask(() => {
      const request = this.#nextPreview;
      this.#nextPreview = null;
      return request;
    });
  }

  endDrag(keep) {
    const to = this.drag?.to;
    this.drag = null;
    if (to) this.edit(keep ? "place_cut" : "show", keep ? to : {});
  }

  rescale(scale) {
    this.#ask(() => ({ do: "show", scale, feature: this.chosen }));
  }

  choose(name) {
    if (name !== this.chosen) this.find = "";
    this.chosen = name;
    this.edit("show");
  }

  chooseNext(step) {
    const names = matching(this).map((entry) => entry.name);
    const next = names[names.indexOf(this.chosen) + step];
    if (next !== undefined) this.choose(next);
  }

  pick(level) {
    if (!this.picked.delete(level)) this.picked.add(level);
    this.set({ error: null, notice: null });
  }

  moveLevels(levels, to) {
    this.picked = new Set();
    return this.edit("move_levels", { levels, to });
  }

  showDialog(name) {
    this.sendNotes();
    this.set({ saved: null, question: null, error: this.#refusal });
    this.root.querySelector(`[data-dialog=${name}]`).showModal();
  }

  #shortcut(event) {
    const key = event.key.toLowerCase();
    // Many keyboards have their brackets behind Alt or AltGr.
    if (!this.feature || (event.altKey && key !== "[" && key !== "]") || event.target.closest("dialog")) return;
    const inField = event.target.matches("input, textarea, select");
    if ((event.ctrlKey && !event.altKey) || event.metaKey) {
      if (key === "s") this.showDialog("save");
      else if ((key === "z" || key === "y") && !event.target.typing) this.edit(key === "y" || event.shiftKey ? "redo" : "undo");
      else return;
    } else if (key === "escape") this.#escape(event.target);
    else if (inField) return;
    else if (key === "[" || key === "]") this.chooseNext(key === "[" ? -1 : 1);
    else if (key === "d" && this.card.points) this.edit("choose", { choice: isOnCard(this, this.chosen) ? "drop" : "keep" });
    else if (key === "?") this.showDialog("keys");
    else if (Object.hasOwn(SHORTCUT_TARGETS, key)) this.focus(SHORTCUT_TARGETS[key]);
    else return;
    event.preventDefault();
    event.stopPropagation();
  }

  // Abandons a drag, the picked levels or what was being typed in a cell.
  #escape(target) {
    this.endDrag(false);
    if (target.matches("input.cell")) target.typing = false;
    this.set({ picked: new Set() });
    this.root.focus({ preventScroll: true });
  }
}

export function start(parent, send) {
  const root = document.createElement("div");
  root.className = "woe-editor";
  root.tabIndex = -1;
  // JupyterLab would take single letters for its own commands.
  root.dataset.lmSuppressShortcuts = "true";
  // It would also cancel Enter in every field.
  root.addEventListener("beforeinput", (event) => event.stopPropagation(), { capture: true });
  parent.append(root);
  new App(root, send).draw();
  return root;
}

// What anywidget calls for each place in which the widget is shown.
export default {
  render({ model, el }) {
    const waiting = new Map();
    const receive = ({ id, reply }) => {
      waiting.get(id)?.(reply);
      waiting.delete(id);
    };
    model.on("msg:custom", receive);
    start(el, (request) => new Promise((resolve) => {
      const id = Math.random();
      waiting.set(id, resolve);
      model.send({ id, request });
    }));
    return () => model.off("msg:custom", receive);
  },
};
