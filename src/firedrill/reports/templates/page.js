"use strict";
// Every page reads without this script. It adds local times, copying and shortcuts.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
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
    target.hidden = false;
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

for (const time of all("time")) time.textContent = localTime(time.dateTime);
for (const button of all("[data-copy]")) button.onclick = () => copy(button);
addEventListener("hashchange", reveal);
addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, select, textarea")) {
    event.preventDefault();
    search.focus();
  }
});
reveal();
