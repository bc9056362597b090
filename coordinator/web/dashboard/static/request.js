// Shows the verdict as the request is typed. It submits by script, so that a refusal leaves the chosen files in place.
/* global adoptPage */
"use strict";

(() => {
  const form = document.getElementById("request");
  const verdict = document.getElementById("verdict");
  let timer = null;
  let lastSent = 0;
  let isSubmitting = false;

  function complain(text) {
    const notice = Object.assign(document.createElement("p"), { className: "notice bad", textContent: text });
    verdict.replaceChildren(notice);
  }

  async function send(url) {
    const number = ++lastSent;
    try {
      const response = await fetch(url, { method: "POST", body: new FormData(form) });
      if (response.redirected) return location.assign(response.url);
      const text = await response.text();
      if (number !== lastSent) return;
      if (response.status === 401) return complain("You are signed out. Sign in in another tab, then press Enter here.");
      if (!adoptPage(text)) {
        const page = new DOMParser().parseFromString(text, "text/html");
        return complain((page.querySelector("main p") || page.body).textContent);
      }
      if (verdict.dataset.link.length < 4000) history.replaceState(null, "", verdict.dataset.link);
    } catch (error) {
      complain("The coordinator does not answer, or a chosen file has changed. Choose it again, or press Enter to retry.");
    }
  }

  form.addEventListener("input", () => {
    clearTimeout(timer);
    if (!isSubmitting) timer = setTimeout(() => send(form.action), 150);
  });

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    clearTimeout(timer);
    if (isSubmitting) return;
    isSubmitting = Boolean(event.submitter) && event.submitter.id === "submit";
    await send(isSubmitting ? event.submitter.formAction : form.action);
    isSubmitting = false;
  });

  // Enter in a field still presses it.
  Object.assign(document.getElementById("check"), { className: "unseen", tabIndex: -1 });
})();
