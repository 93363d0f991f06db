"use strict";
// Every page reads without this script. It adds local times, copying, shortcuts and the search of a run's steps.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const MAX_LEFT_OUT_MATCHES = 200;
const dates = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const localTime = (iso) => (isNaN(Date.parse(iso)) ? iso : dates.format(new Date(iso)));

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function reveal() {
  const target = document.getElementById(location.hash.slice(1));
  if (target?.matches(".step") && target.firstElementChild.matches("details")) {
    target.hidden = target.parentElement.hidden = false;
    target.firstElementChild.open = true;
    target.querySelector("summary").focus({ preventScroll: true });
  }
}

async function copy(button) {
  const text = button.previousElementSibling;
  getSelection().selectAllChildren(text);
  try {
    await navigator.clipboard.writeText(text.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected";
  }
}

// A step that a long run's page left out, from a row of StepIndex.search_rows.
function leftOutStep([position, number, isTrouble, terms], windowUrl) {
  const [name, first] = terms[0];
  const plain = (value) => (typeof value === "string" ? value : JSON.stringify(value).replace(/":|,"/g, "$& ").replaceAll('"', ""));
  const label = number ? `#${number}` : "";
  function render() {
    const what = element("span", { className: "what" }, element("b", {}, name), " ", element("code", {}, plain(first).slice(0, 300)));
    const open = windowUrl
      ? element("a", { href: `${windowUrl}${position}#timeline` }, "Open")
      : element("span", { className: "tag plain" }, "in evidence.jsonl");
    const line = element("div", { className: "line" }, element("span", { className: "n" }, label), what, open);
    return element("li", { className: "step left-out" }, line);
  }
  const status = `${isTrouble ? "odd" : ""} ${terms.length > 1 ? "writes" : ""}`;
  return { position, status, render, text: `${label} ${terms.flat().map(plain).join(" ")}`.toLowerCase() };
}

function searchSteps(section) {
  const [search, select, list, message] = ["input", "select", ".steps", "[role=status]"].map((s) => section.querySelector(s));
  if (!search || !list) return;
  const index = section.querySelector("script");
  const shown = all(".step", list);
  let leftOut;
  function apply() {
    const words = search.value.toLowerCase().replaceAll('"', "").split(/\s+/).filter(Boolean);
    const isActive = words.length > 0 || select.value !== "";
    const accepts = (text, status) => status.includes(select.value) && words.every((word) => text.includes(word));
    for (const step of all(".left-out", list)) step.remove();
    for (const step of shown) step.hidden = !accepts(step.textContent.toLowerCase(), step.dataset.status);
    for (const divider of all(".gap, .moment", list)) divider.hidden = isActive;
    if (isActive && index) leftOut ??= JSON.parse(index.textContent).map((row) => leftOutStep(row, section.dataset.windowUrl));
    const others = isActive && index ? leftOut.filter((step) => accepts(step.text, step.status)) : [];
    for (const step of others.slice(0, MAX_LEFT_OUT_MATCHES)) {
      list.insertBefore(step.render(), shown.find((next) => next.dataset.position > step.position) ?? null);
    }
    const unsearched = Number(index?.dataset.unsearched ?? 0);
    const remarks = [];
    list.hidden = !others.length && shown.every((step) => step.hidden);
    if (list.hidden) remarks.push(unsearched ? "None of the steps that were searched matches." : "No step matches.");
    if (others.length > MAX_LEFT_OUT_MATCHES) remarks.push(`${(others.length - MAX_LEFT_OUT_MATCHES).toLocaleString()} more steps match.`);
    if (isActive && unsearched) remarks.push(`${unsearched.toLocaleString()} steps did not fit in this page, and were not searched. They are in evidence.jsonl.`);
    message.textContent = remarks.join(" ");
    message.hidden = !remarks.length;
  }
  for (const control of [search, select]) control.addEventListener("input", apply);
  addEventListener("pageshow", () => setTimeout(apply)); // Back restores the controls after this event, and fires none for them
}

// On an index, follow a link of render.url_through_index, or say that what it led to is gone.
function openSaved() {
  const id = location.hash.match(/^#open=([\w-]+)$/)?.[1];
  if (!id) return;
  const runs = document.querySelector("[data-run-url]");
  const isListedRun = runs?.querySelector("script").textContent.includes(`"${id}"`);
  const url = isListedRun ? runs.dataset.runUrl.replace("{}", id) : document.querySelector(`a[href$="/${id}.html"]`)?.href;
  if (url) return location.replace(url);
  const text = `${id} is not among these results. It was deleted, or saved in another folder.`;
  document.querySelector("main").prepend(element("p", { className: "notice", role: "alert" }, text));
}

for (const time of all("time")) time.textContent = localTime(time.dateTime);
for (const button of all("[data-copy]")) button.onclick = () => copy(button);
all("#timeline").forEach(searchSteps);
addEventListener("hashchange", reveal);
addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, select, textarea")) {
    event.preventDefault();
    search.focus();
  }
});
reveal();
openSaved();
