// What the gateway's two pages share: asking the service again and again, and noticing when it stops answering.
"use strict";

const DASH = "–";
const NO_CONTACT = "No contact with the gateway";
const byId = (id) => document.getElementById(id);

// Calls show(answer) after each reply, and show(null) when none comes in time.
async function poll(path, everyMs, show) {
  // A browser refuses to fetch a relative address if the page's own holds a password, as a kiosk's may.
  const url = new URL(path, location.origin + location.pathname);
  // A tablet that wakes must not show what it held when it fell asleep.
  document.addEventListener("visibilitychange", () => show(null));
  for (;;) {
    const abort = new AbortController();
    const timer = setTimeout(() => abort.abort(), 3000);
    const answer = await fetch(url, { signal: abort.signal })
      .then((reply) => (reply.ok ? reply.json() : null))
      .catch(() => null);
    clearTimeout(timer);
    try {
      show(answer);
    } catch (error) {
      reportError(error); // and go on: a loop that ended would leave old figures standing
      show(null);
    }
    await new Promise((resume) => setTimeout(resume, everyMs));
  }
}

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children); // strings become text, never markup
  return made;
}

// By the sun where the vessel is; with no position yet, by the device's setting. ?colours=day or night overrides both.
function chooseColours(isNight) {
  if (isNight != null) sessionStorage.colours = isNight ? "night" : "day";
  const device = matchMedia("(prefers-color-scheme: dark)").matches ? "night" : "day";
  document.documentElement.dataset.colours = new URLSearchParams(location.search).get("colours") ?? sessionStorage.colours ?? device;
}
chooseColours(null);
for (const link of document.links) link.search = location.search;
