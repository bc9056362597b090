// Shows the verdict as the request is typed. It submits by script, so that a refusal leaves the chosen files in place.
/* global adoptPage */
"use strict";

(() => {
  const PATCH_FIELDS = ["patch", "toolchain_patch"];
  const DIGEST_LENGTH = 64;
  const form = document.getElementById("request");
  const verdict = document.getElementById("verdict");
  let timer = null;
  let lastSent = 0;
  let isSubmitting = false;

  function complain(text) {
    const notice = Object.assign(document.createElement("p"), { className: "notice bad", textContent: text });
    verdict.replaceChildren(notice);
  }

  // A link carries a patch's digest and name. Its bytes stay in this tab's storage, under that digest.
  async function keepChosenFiles() {
    const link = new URL(verdict.dataset.link, location.href).searchParams;
    for (const field of PATCH_FIELDS) {
      for (const file of form.elements[field].files) {
        const carried = link.getAll(`carried_${field}`).find((value) => value.slice(DIGEST_LENGTH + 1) === file.name);
        if (!carried) continue;
        const bytes = new Uint8Array(await file.arrayBuffer());
        try {
          sessionStorage.setItem(carried, Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
        } catch (error) {
          // The storage is full or forbidden. The next page then asks for the file again.
        }
      }
    }
  }

  function formWithKeptFiles() {
    const data = new FormData(form);
    for (const field of PATCH_FIELDS) {
      const chosen = data.getAll(field).map((file) => file.name);
      for (const carried of data.getAll(`carried_${field}`)) {
        const name = carried.slice(DIGEST_LENGTH + 1);
        const kept = sessionStorage.getItem(carried);
        if (kept && !chosen.includes(name)) data.append(field, new Blob([Uint8Array.from(kept, (text) => text.charCodeAt(0))]), name);
      }
    }
    return data;
  }

  async function send(url) {
    const number = ++lastSent;
    try {
      const response = await fetch(url, { method: "POST", body: formWithKeptFiles() });
      if (response.redirected) return location.assign(response.url);
      const text = await response.text();
      if (number !== lastSent) return;
      if (response.status === 401 && url !== form.action) return await send(form.action); // It then offers to sign in.
      if (response.status === 401) return location.reload();
      if (!adoptPage(text)) {
        const page = new DOMParser().parseFromString(text, "text/html");
        return complain((page.querySelector("main p") || page.body).textContent);
      }
      history.replaceState(null, "", verdict.dataset.link);
      await keepChosenFiles();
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

  if (document.getElementById("lacking")) send(form.action);

  // Enter in a field still presses it.
  Object.assign(document.getElementById("check"), { className: "unseen", tabIndex: -1 });
})();
