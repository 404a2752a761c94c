// A listener labels a random sample of stretches without seeing the model's answers, or corrects any stretch.
// The labels stay in this browser, under each coder's name, until they are saved as a table.
const checking = document.querySelector(".checking");
if (checking) offerChecks(checking);

function offerChecks(panel) {
  const find = (selector) => panel.querySelector(selector);
  const [dialog, size, coder] = ["dialog", ".size", ".coder"].map(find);
  const choices = [...panel.querySelectorAll(".choices button")];
  const rows = [...document.querySelectorAll("[data-lot]")];
  // Any beginning of this order is a random sample, so a sample may be ended early or made larger.
  const order = rows.toSorted((one, other) => (one.dataset.lot < other.dataset.lot ? -1 : 1));
  const getPlayButton = (row) => row.querySelector("[data-start]");

  // A page made again from the same stretches has the same identity, and so finds the work that was done.
  const store = openStore(`htkwrap ${panel.dataset.identity}`, () => (find(".forgetful").hidden = false));
  const getName = () => coder.value.trim();
  const getChecks = () => store.get(`checks of ${getName().toLowerCase()}`) ?? {};
  const setCheck = (row, check) => {
    store.set(`checks of ${getName().toLowerCase()}`, { ...getChecks(), [row.dataset.lot]: check });
    showChecks();
  };
  const getSample = () => order.slice(0, Math.max(1, size.valueAsNumber || 0));
  const showChecks = () => {
    const checks = getChecks();
    for (const row of rows) {
      const check = checks[row.dataset.lot];
      row.querySelector(".mine").textContent = check?.emotion ?? "";
      row.querySelector(".correct").hidden = Boolean(check?.drawn); // it must stay blind, and the list shows the model's answer
    }
    const drawn = Object.values(checks).filter((check) => check.drawn).length;
    const others = Object.keys(checks).length - drawn;
    const total = Math.max(drawn, getSample().length);
    find(".progress").textContent = `${drawn} of ${total} drawn stretches checked, and ${others} others.`;
    find(".save").disabled = !drawn && !others;
  };
  for (const [name, input] of Object.entries({ coder, size })) {
    input.value = store.get(name) ?? input.value;
    input.addEventListener("input", () => {
      store.set(name, input.value);
      showChecks();
    });
  }
  addEventListener("storage", showChecks);
  showChecks();

  let asked, isSampling;
  const stop = () => asked.closest("[data-player]").querySelector("audio").pause();
  const play = () => {
    stop();
    getPlayButton(asked).click();
  };
  const warn = () => (find(".silent").hidden = asked?.closest("[data-player]").querySelector(".unplayable").hidden ?? true);
  for (const warning of document.querySelectorAll(".unplayable")) new MutationObserver(warn).observe(warning, { attributes: true });
  const ask = (row) => {
    if (!row) return dialog.close();
    if (!coder.reportValidity()) return; // without a name, one person's two files would be two coders
    asked = row;
    const own = getChecks()[row.dataset.lot];
    const place = `Stretch ${order.indexOf(row) + 1} of ${getSample().length}`;
    find("#question").textContent = `${isSampling ? place : "This stretch"}: what do you hear?`;
    find(".whose").textContent = row.querySelector(".voice").textContent;
    find(".back").hidden = !isSampling;
    find(".clear").hidden = isSampling || !own; // a sample with a gap is no longer random
    for (const choice of choices) choice.ariaPressed = choice.value === own?.emotion && (own.drawn || !isSampling);
    warn();
    if (!dialog.open) dialog.showModal();
    dialog.focus();
    play();
  };
  const findUnchecked = (checks = getChecks()) => getSample().find((row) => !checks[row.dataset.lot]?.drawn);
  const answer = (emotion) => {
    setCheck(asked, { emotion, drawn: isSampling });
    ask(isSampling && findUnchecked());
  };

  find(".sample").addEventListener("click", () => {
    isSampling = true;
    ask(findUnchecked() ?? getSample().at(-1));
  });
  document.addEventListener("click", ({ target }) => {
    if (!target.matches(".correct")) return;
    isSampling = false;
    ask(target.closest("tr"));
  });
  find(".again").addEventListener("click", play);
  find(".back").addEventListener("click", () => isSampling && ask(order[order.indexOf(asked) - 1] ?? asked));
  find(".clear").addEventListener("click", () => {
    setCheck(asked, undefined);
    dialog.close();
  });
  find(".close").addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => dialog.open || stop());
  const keys = new Map([[" ", find(".again")], ["Backspace", find(".back")]]);
  choices.forEach((choice, number) => {
    const key = choice === choices.at(-1) ? "0" : "123456789abcdefghijklmnopqrstuvwxyz"[number];
    keys.set((choice.firstChild.textContent = key ?? ""), choice);
    choice.addEventListener("click", () => answer(choice.value));
  });
  dialog.addEventListener("keydown", (event) => {
    if (!keys.has(event.key) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    if (!event.repeat) keys.get(event.key).click(); // a key that is held must not label what nobody heard
  });

  find(".save").addEventListener("click", () => {
    const checks = getChecks();
    const hasSides = rows.some((row) => row.dataset.channel);
    const draws = new Map(order.map((row, index) => [row, index + 1]));
    const records = rows
      .filter((row) => checks[row.dataset.lot])
      .map((row) => ({
        path: row.closest("[data-path]").dataset.path,
        start: getPlayButton(row).dataset.start,
        end: getPlayButton(row).dataset.end,
        speaker: row.dataset.speaker,
        ...checks[row.dataset.lot],
        ...(hasSides && { channel: row.dataset.channel }),
        coder: getName(),
        draw: checks[row.dataset.lot].drawn ? draws.get(row) : "",
        drawn_from: rows.length,
        digest: row.closest("[data-path]").dataset.digest,
        model: panel.dataset.model,
      }));
    download(`checks_${getName()}.csv`, formatCsv(records));
  });
}

// Keeps values in the browser. Where it refuses, they last only as long as the page.
function openStore(prefix, onRefusal) {
  const unstored = new Map();
  addEventListener("beforeunload", (event) => unstored.size && event.preventDefault());
  return {
    get(name) {
      try {
        return JSON.parse(unstored.get(name) ?? localStorage.getItem(`${prefix} ${name}`));
      } catch {
        return null;
      }
    },
    set(name, value) {
      try {
        localStorage.setItem(`${prefix} ${name}`, JSON.stringify(value));
        unstored.delete(name);
      } catch {
        unstored.set(name, JSON.stringify(value));
        onRefusal();
      }
    },
  };
}

// An apostrophe keeps a spreadsheet from running text as a formula, as in all of our tables.
function formatCsv(records) {
  const quote = (cell) => `"${String(cell).replace(/^(?='*\s*[=+@\t\r-])/, "'").replaceAll('"', '""')}"`;
  return [Object.keys(records[0]), ...records.map(Object.values)].map((cells) => cells.map(quote).join(",") + "\n").join("");
}

function download(name, text) {
  const file = new Blob(["\ufeff", text], { type: "text/csv" }); // the mark tells Excel that it is UTF-8
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: name }).click();
}
