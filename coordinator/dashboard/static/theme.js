// Runs before the page is drawn, so that a chosen theme does not flash.
"use strict";

try {
  document.documentElement.dataset.theme = localStorage.getItem("theme") || "";
} catch (error) {
  // Storage may be forbidden; the system's theme then holds.
}
