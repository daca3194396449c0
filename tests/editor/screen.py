"""The editor in a browser's tab, used as a person would use it."""

LAPTOP = {"width": 1366, "height": 680}

_TABLE = """rows => rows.map(row => {
    const cells = [...row.querySelectorAll("td.first, td.first ~ td")];
    const text = cell => (cell.querySelector("input")?.value ?? cell.textContent).replace("−", "-");
    const names = [...row.querySelectorAll(".name, .level, .guest")].map(one => one.textContent);
    return [names, ...[0, 2, 4].map(index => +text(cells[index]).replaceAll(",", ""))];
})"""


class Screen:
    def __init__(self, browser):
        self.tab = browser.new_page(viewport=LAPTOP)
        self.tab.set_default_timeout(60_000)
        self.editor = self.tab.locator(".woe-editor")
        self.requests, self.complaints = [], []
        self.tab.on("request", lambda request: self.requests.append(request.url))
        self.tab.on("pageerror", lambda error: self.complaints.append(str(error)))

    def open(self, address):
        self.tab.on("console", lambda message: self.complaints.append(message.text))
        self.tab.goto(address)
        return self.settled()

    def settled(self):
        self.tab.wait_for_selector(".woe-editor[aria-busy=false]")
        return self

    def refitted(self):
        self.settled().tab.wait_for_selector(".card:not([data-busy])")
        return self

    def click(self, button):
        self.editor.get_by_role("button", name=button, exact=True).click()
        return self.settled()

    def press(self, *keys):
        for key in keys:
            self.tab.keyboard.press(key)
            self.settled()

    def enter(self, text):
        self.tab.keyboard.type(text)
        self.press("Enter")

    def choose(self, feature):
        self.editor.get_by_role("listbox").get_by_title(feature, exact=True).click()
        return self.settled()

    def drag_cut(self, index, pixels):
        tag = self.editor.locator("g.cut .tag").nth(index)
        tag.hover()
        box = tag.bounding_box()
        self.tab.mouse.down()
        self.tab.mouse.move(box["x"] + box["width"] / 2 + pixels, box["y"] + 40, steps=4)
        self.tab.mouse.up()
        self.settled()

    def drag_level(self, level, row):
        chip = self.editor.get_by_role("button", name=level, exact=True)
        target = self.editor.locator("tbody tr").nth(row)
        # Scrolling with the button down would take the level from under the pointer.
        target.evaluate("row => row.scrollIntoView({block: 'center'})")
        chip.drag_to(target)
        self.settled()

    def text(self, selector):
        return self.editor.locator(selector).all_text_contents()

    @property
    def cuts(self):
        return [float(text) for text in self.text("g.cut text")]

    @property
    def gini(self):
        """On the holdout, once the card has caught up with the edits."""
        return float(self.refitted().text("[data-gini=holdout] b")[0])

    @property
    def groups(self):
        return [set(names) for names, *_ in self._table]

    @property
    def figures(self):
        """Each bin's rows, events and WOE."""
        return [figures for _, *figures in self._table]

    @property
    def _table(self):
        return self.editor.locator("tbody tr").evaluate_all(_TABLE)


def figures_of(model, feature):
    return model.bins(feature)[["count", "events", "woe"]].round(3).to_numpy().tolist()
