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

  // `start` and `end` bound the bytes that are shown, and are in the lines `startLine` and `endLine`.
  const view = { attempt: 0, start: 0, end: 0, startLine: 1, endLine: 1, size: 0, hasEnded: false, isPinned: false, isAtBottom: true };
  const pieces = new WeakMap();
  let turn = Promise.resolve();
  let lastSearch = 0;

  // One change at a time, since each starts where the last ended.
  const inTurn = (work) => (turn = turn.then(work).catch(() => null));
  const noteScroll = () => (view.isAtBottom = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 30);
  const inWords = (bytes) => (bytes < 1 << 20 ? `${Math.ceil(bytes / 1024)} kB` : `${(bytes / (1 << 20)).toFixed(1)} MB`);

  const countLines = (bytes) => bytes.reduce((count, byte) => count + (byte === NEWLINE), 0);

  // Progress bars redraw a line after a carriage return, tools colour their output, and some characters reorder text.
  function printableLines(bytes) {
    const text = new TextDecoder().decode(bytes).replace(/\x1b\[[0-9;?]*[A-Za-z]/g, "") // eslint-disable-line no-control-regex
      .replace(/[\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g, (mark) => "\\u" + mark.charCodeAt(0).toString(16).padStart(4, "0"));
    return text.replace(/\n$/, "").split("\n").map((line) => line.replace(/\r+$/, "").replace(/\r+/g, "\n"));
  }

  // `where` is "offset=N" or "number=N".
  async function locate(attempt, where) {
    const response = await fetch(`${base}/line?attempt=${attempt}&${where}`);
    if (!response.ok) throw new Error(response.statusText);
    const line = await response.json();
    return { number: Number(line.number), offset: Number(line.offset) };
  }

  async function read(offset, limit) {
    const response = await fetch(`${base}?attempt=${view.attempt}&offset=${offset}&limit=${limit}`);
    if (!response.ok) throw new Error(response.statusText);
    const bytes = new Uint8Array(await response.arrayBuffer());
    view.size = Number(response.headers.get("Wheelfarm-Log-Size"));
    view.hasEnded = response.headers.get("Wheelfarm-Log-Ended") === "true";
    return bytes;
  }

  function pieceOf(bytes, firstLine) {
    const piece = document.createElement("div");
    printableLines(bytes).forEach((text, index) => {
      piece.appendChild(Object.assign(document.createElement("div"), { textContent: text })).dataset.line = firstLine + index;
    });
    pieces.set(piece, { size: bytes.length, lines: countLines(bytes) });
    return piece;
  }

  function describe() {
    pane.style.setProperty("--digits", String(view.endLine).length);
    const part = view.start > 0 || view.end < view.size - PIECE_BYTES ? `, at ${Math.round((100 * view.end) / view.size)}%` : "";
    document.getElementById("log-place").textContent = view.attempt ? `attempt ${view.attempt}, ${inWords(view.size)}${part}` : "";
    document.getElementById("log-whole").href = `${base}?attempt=${view.attempt}`;
  }

  async function showLater() {
    let bytes = await read(view.end, PIECE_BYTES);
    const wholeLines = bytes.lastIndexOf(NEWLINE) + 1;
    const isLast = view.hasEnded && view.end + bytes.length === view.size;
    if (!isLast && (wholeLines > 0 || bytes.length < PIECE_BYTES)) bytes = bytes.subarray(0, wholeLines);
    if (bytes.length > 0) pane.append(pieceOf(bytes, view.endLine));
    view.end += bytes.length;
    view.endLine += countLines(bytes);
    while (view.end - view.start > MOST_BYTES) {
      const top = pane.scrollTop - pane.firstChild.offsetHeight;
      view.start += pieces.get(pane.firstChild).size;
      view.startLine += pieces.get(pane.firstChild).lines;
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
    view.startLine -= countLines(bytes);
    pane.prepend(pieceOf(bytes, view.startLine));
    pane.scrollTop = top + pane.firstChild.offsetHeight;
    view.start -= bytes.length;
    while (view.end - view.start > MOST_BYTES) {
      view.end -= pieces.get(pane.lastChild).size;
      view.endLine -= pieces.get(pane.lastChild).lines;
      pane.lastChild.remove();
    }
    describe();
  }

  function clear(attempt, { offset, number }) {
    if (attempt !== view.attempt) showFound("", []);
    Object.assign(view, { attempt, start: offset, end: offset, startLine: number, endLine: number, size: offset, hasEnded: false });
    pane.replaceChildren();
  }

  async function showEnd(attempt) {
    clear(attempt, await locate(attempt, ""));
    await showLater();
    await showEarlier();
    describe();
    pane.scrollTop = pane.scrollHeight;
    noteScroll();
  }

  // Marks that line.
  async function showAt(attempt, where) {
    clear(attempt, await locate(attempt, where));
    await showLater();
    const piece = pane.firstChild;
    await showEarlier();
    if (!piece) return;
    const mark = Object.assign(document.createElement("mark"), { textContent: piece.firstChild.textContent });
    piece.firstChild.replaceChildren(mark);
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
    const buttons = found.lines.map((line) => buttonFor(`${line.number}: ${line.text}`, () => inTurn(() => showAt(attempt, `offset=${line.offset}`))));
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
  document.getElementById("log-start").addEventListener("click", () => inTurn(() => showAt(view.attempt, "offset=0")));
  document.getElementById("log-end").addEventListener("click", () => inTurn(() => showEnd(view.attempt)));
  job.addEventListener("click", (event) => {
    const link = event.target.closest("[data-attempt], [data-line]");
    if (!link) return;
    const attempt = Number(link.dataset.attempt || job.dataset.attempts);
    const where = link.dataset.line ? `number=${link.dataset.line}` : link.dataset.offset && `offset=${link.dataset.offset}`;
    view.isPinned = attempt !== Number(job.dataset.attempts);
    inTurn(() => (where ? showAt(attempt, where) : showEnd(attempt)));
  });

  (async function keepFollowing() {
    await inTurn(follow);
    setTimeout(keepFollowing, 700);
  })();
})();
