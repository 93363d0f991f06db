// Search and filters, and the long list of runs. This follows the page.js of every page, and uses its helpers.

// Returns the function that shows the runs which pass a test.
function listRuns(section) {
  const runs = JSON.parse(section.querySelector("script").textContent);
  const [body, more] = [section.querySelector("tbody"), section.querySelector("[data-more]")];
  const outcomes = { "timed out": "failed", cancelled: "inconclusive" };
  let matching = [];
  function row([id, label, drill, purpose, trial, attempt, seed, cause, started, calls]) {
    const link = element("a", { href: section.dataset.runUrl.replace("{}", encodeURIComponent(id)) }, drill);
    const cells = [
      [element("span", { className: `badge ${label.replace(" ", "-")}` }, label)],
      [link, " ", purpose ? element("span", { className: "tag purpose" }, purpose) : ""],
      [`${trial}${attempt > 1 ? `, retry ${attempt - 1}` : ""}`],
      [seed], [cause], [calls.toLocaleString()], [localTime(started)],
    ];
    if ("compare" in section.dataset) {
      const box = element("input", { type: "checkbox", name: "run", value: id, ariaLabel: `Compare ${id}` });
      box.setAttribute("form", "compare");
      cells.unshift([box]);
    }
    return element("tr", {}, ...cells.map((children) => element("td", {}, ...children)));
  }
  function extend(count) {
    body.append(...matching.slice(body.rows.length, body.rows.length + count).map(row));
    more.hidden = body.rows.length === matching.length;
  }
  more.onclick = () => extend(500);
  return (accepts) => {
    matching = runs.filter((run) => accepts(() => run.join(" "), outcomes[run[1]] ?? run[1]));
    body.replaceChildren();
    extend(50);
    section.querySelector("[role=status]").textContent = matching.length.toLocaleString();
    section.querySelector(".empty").hidden = matching.length > 0;
  };
}

function filter(root) {
  const [search, select] = [root.querySelector("input[type=search]"), root.querySelector("select")];
  if (!search) return;
  const showRuns = root.querySelector("#runs") && listRuns(root.querySelector("#runs"));
  function apply() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const hasWords = (text) => words.every((word) => text.includes(word));
    const accepts = (text, status = "") =>
      (!select?.value || status.split(" ").includes(select.value)) && (!words.length || hasWords(text().toLowerCase()));
    const anyShown = (within) => within.querySelector("[data-item]:not([hidden])") !== null;
    for (const item of all("[data-item]", root)) item.hidden = !accepts(() => item.textContent, item.dataset.status);
    for (const group of all("[data-group]", root)) group.hidden = !anyShown(group);
    for (const note of all("[data-none]", root)) note.hidden = anyShown(root);
    showRuns?.(accepts);
  }
  for (const control of [search, select]) control?.addEventListener("input", apply);
  for (const link of all("[data-search]", root)) link.onclick = () => ((search.value = link.dataset.search), apply());
  apply();
}

all("[data-filter]").forEach(filter);
addEventListener("input", () => {
  for (const button of all("#compare button")) button.disabled = all("[name=run]:checked").length !== 2;
});
