// Keeps a page of the fleet view current without a reload, and says so when it cannot.
"use strict";

{
  const everyMs = 1000 * document.currentScript.dataset.seconds;
  const refresh = async () => {
    try {
      const reply = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(15_000) });
      if (!reply.ok) throw new Error(reply.statusText);
      const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
      if (!fresh.querySelector("script[data-seconds]")) return location.reload();
      const scrolled = [...document.querySelectorAll(".scroll")].map((table) => table.scrollLeft);
      for (const part of ["header", "main"]) document.querySelector(part).replaceWith(fresh.querySelector(part));
      document.querySelectorAll(".scroll").forEach((table, index) => (table.scrollLeft = scrolled[index] ?? 0));
    } catch {
      document.querySelector("main").classList.add("stale");
    }
    setTimeout(refresh, everyMs);
  };
  setTimeout(refresh, everyMs);
}
