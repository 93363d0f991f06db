// Search, filters and ticks, and the long list of runs. This follows the page.js of every page, and uses its helpers.

// What the reader has chosen is kept in the history entry, so that Back and Reload show it again.
function remember(changes) {
  try {
    history.replaceState({ ...history.state, ...changes }, "");
  } catch {} // Safari limits how often this may be called
}

const ticks = { run: [], command: [], ...history.state?.ticks };

function showTicks() {
  for (const box of all("[data-tick]")) box.checked = ticks[box.dataset.tick].includes(box.value);
  for (const form of all("[data-ticks]")) {
    const name = form.dataset.ticks;
    const ids = ticks[name];
    for (const input of all("input", form)) input.remove();
    form.append(...ids.map((value) => element("input", { type: "hidden", name, value })));
    for (const button of all("button", form)) button.disabled = ids.length !== 2;
    for (const line of all("[data-terminal]", form)) {
      const oldestFirst = all(`[data-tick=${name}]:checked`).map((box) => box.value).reverse();
      line.dataset.hint ??= line.textContent;
      line.textContent = oldestFirst.length === 2 ? [line.dataset.terminal, ...oldestFirst].join(" ") : line.dataset.hint;
    }
  }
}

// A third tick replaces the first, which a search may have hidden.
function tick({ target: box }) {
  const name = box.dataset?.tick;
  if (!name) return;
  const others = ticks[name].filter((id) => id !== box.value);
  ticks[name] = box.checked ? [...others, box.value].slice(-2) : others;
  remember({ ticks });
  showTicks();
}

// Returns a test of { text, seed, ids } that every word must pass. A number matches a seed, or only a whole number in
// the text. An id is mostly random digits, so it is searched only for a word that could be part of one.
function searchFor(query) {
  const words = query.toLowerCase().replace(/\bseed[\s:]+(?=\d)/g, "seed:").split(/\s+/).filter(Boolean);
  const tests = words.map((word) => {
    if (/^seed:\d+$/.test(word)) return ({ seed }) => seed === word.slice(5);
    const isId = /^(run|command|merge)_|^[0-9a-f]{8,}$/.test(word);
    const wholeNumber = /^\d+$/.test(word) && new RegExp(`(?<![\\w.,])${word}(?!\\w|[.,]\\d)`);
    return ({ text, seed, ids }) => {
      if (seed === word || (isId && ids.includes(word))) return true;
      return wholeNumber ? wholeNumber.test(text) : text.includes(word);
    };
  });
  return (describe) => {
    const described = tests.length && describe();
    return tests.every((test) => test(described));
  };
}

// Returns the function that shows the runs which pass a test.
function listRuns(section) {
  const runs = JSON.parse(section.querySelector("script").textContent);
  const body = section.querySelector("tbody");
  const more = section.querySelector("[data-more]");
  const outcomes = { "timed out": "failed", cancelled: "inconclusive" };
  let matching = [];
  function describe([id, label, drill, purpose, , attempt, seed, cause, , , title, scenario, command]) {
    const text = [label, drill, purpose, attempt > 1 ? "retry" : "", cause, title, scenario].join(" ").toLowerCase();
    return { text, seed, ids: `${id} ${command}` };
  }
  function row([id, label, drill, purpose, trial, attempt, seed, cause, started, calls]) {
    const link = element("a", { href: section.dataset.runUrl.replace("{}", encodeURIComponent(id)) }, drill);
    const cells = [
      [element("span", { className: `badge ${label.replace(" ", "-")}` }, label)],
      [link, " ", purpose ? element("span", { className: "tag purpose" }, purpose) : ""],
      [`${trial}${attempt > 1 ? `, retry ${attempt - 1}` : ""}`],
      [seed], [cause], [calls.toLocaleString()], [localTime(started)],
    ];
    if ("compare" in section.dataset) {
      const box = element("input", { type: "checkbox", value: id, ariaLabel: `Compare ${id}` });
      box.dataset.tick = "run";
      cells.unshift([box]);
    }
    return element("tr", {}, ...cells.map((children) => element("td", {}, ...children)));
  }
  function extend(count) {
    body.append(...matching.slice(body.rows.length, body.rows.length + count).map(row));
    more.hidden = body.rows.length === matching.length;
    showTicks();
  }
  more.onclick = () => (extend(500), remember({ rows: body.rows.length }));
  return (accepts) => {
    matching = runs.filter((run) => accepts(() => describe(run), outcomes[run[1]] ?? run[1]));
    body.replaceChildren();
    extend(history.state?.rows ?? 50);
    section.querySelector("[role=status]").textContent = matching.length.toLocaleString();
    section.querySelector(".empty").hidden = matching.length > 0;
  };
}

function describeItem(item) {
  const source = item.querySelector("[data-text]") ?? item;
  const ids = item.dataset.id ?? "";
  return { text: source.textContent.toLowerCase(), ids };
}

function filter(root) {
  const search = root.querySelector("input[type=search]");
  const select = root.querySelector("select");
  if (!search) return;
  const showRuns = root.querySelector("#runs") && listRuns(root.querySelector("#runs"));
  function apply() {
    const matches = searchFor(search.value);
    const accepts = (describe, status = "") => (!select?.value || status.split(" ").includes(select.value)) && matches(describe);
    const anyShown = (within) => within.querySelector("[data-item]:not([hidden])") !== null;
    for (const item of all("[data-item]", root)) item.hidden = !accepts(() => describeItem(item), item.dataset.status);
    for (const group of all("[data-group]", root)) group.hidden = !anyShown(group);
    if (search.value.trim() || select?.value) for (const fold of all("details[data-group]", root)) fold.open = true;
    for (const note of all("[data-none]", root)) note.hidden = anyShown(root);
    showRuns?.(accepts);
  }
  function change() {
    remember({ search: search.value, status: select?.value, rows: 50 });
    apply();
  }
  for (const control of [search, select].filter(Boolean)) {
    control.autocomplete = "off"; // or the browser fills it in again after this script has run, and fires no event
    control.addEventListener("input", change);
  }
  for (const link of all("[data-search]", root)) link.onclick = () => ((search.value = link.dataset.search), change());
  addEventListener("hashchange", () => remember({ search: search.value, status: select?.value, ticks }));
  search.value = history.state?.search ?? "";
  if (select) select.value = history.state?.status ?? "";
  apply();
}

all("[data-filter]").forEach(filter);
addEventListener("change", tick);
addEventListener("pageshow", () => setTimeout(showTicks));
showTicks();
