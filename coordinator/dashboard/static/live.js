// Keeps the parts marked data-fresh as the server would render them now. It changes only what differs, so that focus,
// selection and open details stay.
/* exported adoptPage */
"use strict";

const keyOf = (node) => node.nodeName + (node.nodeType === Node.ELEMENT_NODE ? node.id || node.dataset.key || "" : "");

function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if ("keep" in old.dataset && "copy" in fresh.dataset) return;
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const wanted = new Set([...fresh.childNodes].map(keyOf));
  for (const child of [...old.childNodes]) if (!wanted.has(keyOf(child))) child.remove();
  let place = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    // Space between elements is never a reason to move one, which would take the focus from it.
    let match = place;
    while (match && keyOf(match) !== keyOf(child)) match = child.nodeType === Node.TEXT_NODE ? null : match.nextSibling;
    if (!match) {
      old.insertBefore(child, place);
      continue;
    }
    while (place !== match) {
      place = place.nextSibling;
      place.previousSibling.remove();
    }
    morph(match, child);
    place = match.nextSibling;
  }
  while (place) {
    const next = place.nextSibling;
    place.remove();
    place = next;
  }
}

// Returns false if the HTML is of another page, such as the one for signing in.
function adoptPage(html) {
  const page = new DOMParser().parseFromString(html, "text/html");
  const parts = [...document.querySelectorAll("[data-fresh]")].map((part) => [part, page.getElementById(part.id)]);
  if (parts.some(([, fresh]) => !fresh)) return false;
  for (const [part, fresh] of parts) morph(part, fresh);
  document.title = page.title;
  return true;
}

function keepFresh() {
  const SHORTEST_PAUSE_MS = 700;
  const LONGEST_PAUSE_MS = 5000; // Times and workers change without an event.
  const PATIENCE_MS = 8000; // A coordinator that hangs closes no connection.
  const job = document.getElementById("job");
  let events = null;
  let isStale = false;
  let lastRefresh = Date.now();

  // A browser has six connections to a host, so a hidden tab gives its own up.
  function listenWhileSeen() {
    if (events && (document.hidden || events.readyState === EventSource.CLOSED)) {
      events.close();
      events = null;
    }
    if (events || document.hidden) return;
    events = new EventSource(`${document.body.dataset.top}api/v1/events${job ? "?job_id=" + job.dataset.job : ""}`);
    for (const type of ["job", "reset"]) events.addEventListener(type, () => (isStale = true));
  }

  async function refresh() {
    isStale = false;
    lastRefresh = Date.now();
    const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => null);
    const html = response && (await response.text().catch(() => null));
    if (response && response.status === 401) return location.reload();
    const isCurrent = Boolean(html) && adoptPage(html);
    document.getElementById("offline").hidden = isCurrent;
    if (isCurrent) listenWhileSeen();
  }

  async function tick() {
    if (!document.hidden && (isStale || Date.now() - lastRefresh > LONGEST_PAUSE_MS)) await refresh();
    setTimeout(tick, SHORTEST_PAUSE_MS);
  }

  document.addEventListener("visibilitychange", listenWhileSeen);
  listenWhileSeen();
  tick();
}

if ("live" in document.body.dataset) keepFresh();
