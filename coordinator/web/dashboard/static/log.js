// A window on a log of any size. The page holds a few pieces of it, and the coordinator does the searching.
"use strict";

(() => {
  const PIECE_BYTES = 48 << 10;
  const MOST_BYTES = 5 * PIECE_BYTES;
  const NEWLINE = 10;
  const job = document.getElementById("job");
  const pane = document.getElementById("log-text");
  const matches = document.getElementById("log-matches");
  const search = document.getElementById("log-search");
  const base = `${document.body.dataset.top}api/v1/jobs/${job.dataset.job}/log`;

  // `start` and `end` bound the bytes that are shown.
  const view = { attempt: 0, start: 0, end: 0, size: 0, hasEnded: false, isPinned: false, isAtBottom: true };
  const sizes = new WeakMap();
  let turn = Promise.resolve();
  let lastSearch = 0;

  // One change at a time, since each starts where the last ended.
  const inTurn = (work) => (turn = turn.then(work).catch(() => null));
  const noteScroll = () => (view.isAtBottom = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 30);
  const inWords = (bytes) => (bytes < 1 << 20 ? `${Math.ceil(bytes / 1024)} kB` : `${(bytes / (1 << 20)).toFixed(1)} MB`);

  // Progress bars redraw a line after a carriage return, and tools colour their output.
  function printable(bytes) {
    const text = new TextDecoder().decode(bytes).replace(/\x1b\[[0-9;?]*[A-Za-z]/g, ""); // eslint-disable-line no-control-regex
    return text.replace(/\r+\n?/g, "\n");
  }

  async function read(offset, limit) {
    const response = await fetch(`${base}?attempt=${view.attempt}&offset=${offset}&limit=${limit}`);
    if (!response.ok) throw new Error(response.statusText);
    const bytes = new Uint8Array(await response.arrayBuffer());
    view.size = Number(response.headers.get("Wheelfarm-Log-Size"));
    view.hasEnded = response.headers.get("Wheelfarm-Log-Ended") === "true";
    return bytes;
  }

  function pieceOf(bytes) {
    const piece = Object.assign(document.createElement("div"), { textContent: printable(bytes) });
    sizes.set(piece, bytes.length);
    return piece;
  }

  function describe() {
    const part = view.start > 0 || view.end < view.size - PIECE_BYTES ? `, at ${Math.round((100 * view.end) / view.size)}%` : "";
    document.getElementById("log-place").textContent = view.attempt ? `attempt ${view.attempt}, ${inWords(view.size)}${part}` : "";
    document.getElementById("log-whole").href = `${base}?attempt=${view.attempt}`;
  }

  async function showLater() {
    let bytes = await read(view.end, PIECE_BYTES);
    const wholeLines = bytes.lastIndexOf(NEWLINE) + 1;
    const isLast = view.hasEnded && view.end + bytes.length === view.size;
    if (!isLast && (wholeLines > 0 || bytes.length < PIECE_BYTES)) bytes = bytes.subarray(0, wholeLines);
    if (bytes.length > 0) pane.append(pieceOf(bytes));
    view.end += bytes.length;
    while (view.end - view.start > MOST_BYTES) {
      const top = pane.scrollTop - pane.firstChild.offsetHeight;
      view.start += sizes.get(pane.firstChild);
      pane.firstChild.remove();
      pane.scrollTop = top;
    }
    describe();
  }

  async function showEarlier() {
    const from = Math.max(0, view.start - PIECE_BYTES);
    let bytes = await read(from, view.start - from);
    if (from > 0) bytes = bytes.subarray(bytes.subarray(0, -1).indexOf(NEWLINE) + 1);
    if (bytes.length === 0) return;
    const top = pane.scrollTop;
    pane.prepend(pieceOf(bytes));
    pane.scrollTop = top + pane.firstChild.offsetHeight;
    view.start -= bytes.length;
    while (view.end - view.start > MOST_BYTES) {
      view.end -= sizes.get(pane.lastChild);
      pane.lastChild.remove();
    }
    describe();
  }

  function clear(attempt, offset) {
    if (attempt !== view.attempt) showFound("", []);
    Object.assign(view, { attempt, start: offset, end: offset, size: offset, hasEnded: false });
    pane.replaceChildren();
  }

  async function showEnd(attempt) {
    clear(attempt, 0);
    await read(0, 0);
    view.start = view.end = view.size;
    await showEarlier();
    describe();
    pane.scrollTop = pane.scrollHeight;
    noteScroll();
  }

  // Marks the line that starts there.
  async function showAt(attempt, offset) {
    clear(attempt, offset);
    await showLater();
    const piece = pane.firstChild;
    await showEarlier();
    if (!piece) return;
    const [line] = piece.textContent.split("\n", 1);
    const mark = Object.assign(document.createElement("mark"), { textContent: line });
    piece.replaceChildren(mark, piece.textContent.slice(line.length));
    pane.scrollTop += mark.getBoundingClientRect().top - pane.getBoundingClientRect().top - pane.clientHeight / 4;
    noteScroll();
  }

  async function follow() {
    const latest = Number(job.dataset.attempts);
    if (document.hidden || latest === 0) return;
    if (view.attempt === 0 || (latest !== view.attempt && !view.isPinned && view.isAtBottom)) return showEnd(latest);
    if (!view.isAtBottom || view.size - view.end > PIECE_BYTES || (view.hasEnded && view.end === view.size)) return;
    await showLater();
    if (!view.isAtBottom) return; // The reader has scrolled up meanwhile.
    if (view.size - view.end > PIECE_BYTES) return showEnd(view.attempt);
    pane.scrollTop = pane.scrollHeight;
  }

  function showFound(words, buttons) {
    document.getElementById("log-found").textContent = words;
    matches.replaceChildren(...buttons);
  }

  function buttonFor(text, act) {
    return Object.assign(document.createElement("button"), { type: "button", textContent: text, onclick: act });
  }

  async function find(text, offset) {
    const number = ++lastSearch;
    const attempt = view.attempt;
    showFound(text && "Searching…", []);
    if (!text) return;
    const url = `${base}/search?attempt=${attempt}&offset=${offset}&text=${encodeURIComponent(text)}`;
    const found = await fetch(url).then((response) => response.json()).catch(() => ({ message: "The coordinator does not answer." }));
    if (number !== lastSearch) return;
    if (!found.lines) return showFound(found.message, []);
    const buttons = found.lines.map((line) => buttonFor(`${line.number}: ${line.text}`, () => inTurn(() => showAt(attempt, Number(line.offset)))));
    const hasMore = found.next_offset !== "0";
    const count = buttons.length === 1 ? "1 line" : `${buttons.length} lines`;
    if (hasMore) buttons.push(buttonFor("Later matches…", () => find(text, found.next_offset)));
    showFound(found.lines.length ? count + (hasMore ? ", and more after them" : "") : "No line has that.", buttons);
    if (found.lines.length) buttons[0].click();
    if (found.lines.length && offset !== 0) buttons[0].focus();
  }

  pane.addEventListener("scroll", noteScroll);
  pane.addEventListener("scroll", () => inTurn(() => {
    if (pane.scrollTop < pane.clientHeight && view.start > 0) return showEarlier();
    const isNearEnd = pane.scrollHeight - pane.scrollTop < 2 * pane.clientHeight;
    return isNearEnd && view.size - view.end > (view.hasEnded ? 0 : PIECE_BYTES) ? showLater() : null;
  }));
  search.addEventListener("submit", (event) => {
    event.preventDefault();
    find(search.elements.text.value, 0);
  });
  document.getElementById("log-start").addEventListener("click", () => inTurn(() => showAt(view.attempt, 0)));
  document.getElementById("log-end").addEventListener("click", () => inTurn(() => showEnd(view.attempt)));
  job.addEventListener("click", (event) => {
    const link = event.target.closest("[data-attempt]");
    if (!link) return;
    const attempt = Number(link.dataset.attempt);
    view.isPinned = attempt !== Number(job.dataset.attempts);
    inTurn(() => (link.dataset.offset ? showAt(attempt, Number(link.dataset.offset)) : showEnd(attempt)));
  });

  (async function keepFollowing() {
    await inTurn(follow);
    setTimeout(keepFollowing, 700);
  })();
})();
