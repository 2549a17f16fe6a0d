// Keeps the page as the server would render it now. It changes only what differs, so focus, typed
// text, scrolling, open details and playing sound all stay.

const LEAST_PAUSE_MS = 200;
const COUNT_EVERY_MS = 5000;
// A question that has just taken another's place cannot be decided by a click meant for that one.
const SETTLING_MS = 1000;
// What the reader or a form sets, and the server does not.
const OWN_ATTRIBUTES = new Set(["open", "aria-busy"]);

const main = document.querySelector("main");
const offline = document.querySelector("#offline");
const waiting = document.querySelector("#waiting");
let stream, timer, isFetching, isDue;

export async function refresh() {
  isDue = true;
  if (isFetching || document.hidden) return;
  isFetching = true;
  clearTimeout(timer);
  while (isDue) {
    isDue = false;
    const start = performance.now();
    await update();
    // However large the run, watching it leaves the server mostly idle.
    const pause = Math.max(LEAST_PAUSE_MS, 3 * (performance.now() - start));
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
  isFetching = false;
  follow();
}

async function update() {
  const response = await fetch(location.href).catch(() => null);
  const text = await response?.text().catch(() => null);
  offline.hidden = Boolean(response?.ok && text);
  if (!offline.hidden) {
    offline.textContent =
      response?.status === 401
        ? "You are signed out. Open the link that sekisho serve printed."
        : text
          ? "This page is out of date. Reload it to see why."
          : "The server does not answer, so this page may be out of date. Is sekisho serve running?";
    return;
  }
  const focused = document.activeElement;
  patch(main, new DOMParser().parseFromString(text, "text/html").querySelector("main"));
  if (document.activeElement !== focused) {
    (focused.isConnected ? focused : main).focus({ preventScroll: true });
  }
}

// Asks for the next refresh in the ways that the page names.
function follow() {
  const { events, every } = main.dataset;
  clearTimeout(timer);
  if (every) timer = setTimeout(refresh, every * 1000);
  // A browser has only six connections to a server, so a hidden tab gives its own up.
  if (!events || document.hidden || stream?.readyState === EventSource.CLOSED) {
    stream?.close();
    stream = null;
  }
  if (events && !document.hidden && !stream) {
    stream = new EventSource(events);
    stream.addEventListener("message", refresh);
  }
}

function patch(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.hasAttribute("data-keep")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (OWN_ATTRIBUTES.has(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }

  const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const spare = Map.groupBy([...old.childNodes].reverse(), keyOf);
  const pairs = [...fresh.childNodes].map((node) => [spare.get(keyOf(node))?.pop(), node]);
  const lingering = new Set([...spare.values()].flat().filter((node) => !retire(node)));
  let place = old.firstChild;
  for (const [match, node] of pairs) {
    while (lingering.has(place)) place = place.nextSibling;
    if (match === place) place = place.nextSibling;
    else old.insertBefore(match ?? settle(node), place);
    if (match) patch(match, node);
  }
}

// Removes a node, unless it is a decision that the reader is in the middle of.
function retire(node) {
  const isOpen = node.matches?.("[data-decision]:not([data-decided])");
  const isTyped = (control) => control.type !== "hidden" && control.value;
  if (isOpen && (node.matches(":focus-within") || [...node.querySelectorAll("input, textarea")].some(isTyped))) {
    if (!node.querySelector("[aria-busy]") && !node.dataset.stale) {
      node.dataset.stale = "true";
      node.querySelector(".problem").textContent =
        "This has been decided elsewhere, or has moved on. Reload the page to put it away.";
    }
    return false;
  }
  node.remove();
  return true;
}

function settle(node) {
  if (node.matches?.("[data-decision]")) {
    for (const button of node.querySelectorAll("form button")) {
      button.disabled = true;
      setTimeout(() => (button.disabled = false), SETTLING_MS);
    }
  }
  return node;
}

export async function countWaiting() {
  if (document.hidden) return;
  const count = await fetch("/inbox/count").then((it) => it.json()).catch(() => 0);
  waiting.textContent = count;
  waiting.hidden = !(count > 0);
}

document.addEventListener("visibilitychange", () => {
  if (document.hidden) follow();
  else if (main.dataset.every) refresh();
  countWaiting();
});
follow();
countWaiting();
setInterval(countWaiting, COUNT_EVERY_MS);
