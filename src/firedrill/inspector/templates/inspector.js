"use strict";
// The server renders everything. This only swaps in a fresh #view, as a form changes or as time passes.
const view = () => document.getElementById("view");
let shown = view()?.innerHTML;

async function fetchView(url) {
  const page = new DOMParser().parseFromString(await (await fetch(url)).text(), "text/html");
  return page.getElementById("view");
}

const slider = document.querySelector("input[name=step]");
const feed = () => view()?.querySelector(".feed");
const keyOf = (details) => details.dataset.key ?? details.parentElement.id;

// Returns the function that scrolls a fresh feed: to its newest step, unless the reader is looking at an older one.
function readersPlace() {
  const old = feed();
  const isFollowing = !old || (old.scrollHeight - old.scrollTop - old.clientHeight < 8 && !old.querySelector("[open]"));
  const step = isFollowing ? null : all(".step", old).find((one) => one.offsetTop >= old.scrollTop);
  const offset = step && step.offsetTop - old.scrollTop;
  return (fresh) => {
    fresh.scrollTop = step ? (document.getElementById(step.id)?.offsetTop ?? 0) - offset : fresh.scrollHeight;
  };
}

// Keeps open what the reader opened, and the focus and the scrolling where they were.
function swap(fresh) {
  if (fresh.innerHTML === shown) return;
  shown = fresh.innerHTML;
  const opened = all("details[open]", view()).map(keyOf);
  for (const details of all("details", fresh)) details.open = opened.includes(keyOf(details));
  const [focused, scroll] = [document.activeElement.closest("#view details"), readersPlace()];
  view().replaceWith(fresh);
  const twin = focused && all("details", fresh).find((details) => keyOf(details) === keyOf(focused));
  twin?.firstElementChild.focus({ preventScroll: true });
  if (feed()) scroll(feed());
  if (slider) {
    const wasAtEnd = slider.value === slider.max;
    slider.max = fresh.dataset.last;
    if (wasAtEnd) slider.value = slider.max;
  }
}

// One request at a time: dragging the slider asks for where it is now, not for everywhere that it was.
function follow(form) {
  function wanted() {
    const fields = new URLSearchParams(new FormData(form));
    if (slider && slider.value === slider.max) fields.delete("step"); // the end moves on, in a live world
    return `${location.pathname}?${fields}`;
  }
  let busy = false;
  async function update(event) {
    event.preventDefault();
    if (busy) return;
    busy = true;
    try {
      for (let url; url !== wanted(); ) {
        const fresh = await fetchView((url = wanted()));
        if (!fresh) return location.assign(url);
        swap(fresh);
        history.replaceState(null, "", url);
      }
    } finally {
      busy = false;
    }
  }
  form.addEventListener("input", update);
  form.addEventListener("submit", update);
}

async function poll() {
  try {
    const url = location.href;
    const fresh = await fetchView(url);
    if (!fresh?.hasAttribute("data-poll")) return location.reload();
    if (url === location.href) swap(fresh);
    setTimeout(poll, 400);
  } catch {
    view().prepend(element("p", { className: "notice", role: "alert" }, "The inspector has stopped."));
  }
}

// The address bar loses the token. After a form that failed it names the form's page, which can be loaded again.
const address = new URL(document.querySelector("[data-address]")?.dataset.address ?? location, location);
address.searchParams.delete("token");
history.replaceState(null, "", address);

// A form is posted once, however often its button is clicked.
const posted = new Set();
addEventListener("pageshow", () => posted.clear());
addEventListener("submit", (event) => {
  if (posted.has(event.target)) event.preventDefault();
  else if (event.target.method === "post") posted.add(event.target);
});

all("form[data-live]").forEach(follow);
feed()?.scrollTo(0, feed().scrollHeight);
if (view()?.hasAttribute("data-poll")) setTimeout(poll, 150);
