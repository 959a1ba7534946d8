// @ts-check
// A screen's choices, which last for as long as the tab does.

/** A copy of `first`, with what the same screen left in it before. */
export function keptInTab(screen, first) {
  // The path holds the token, so an app that is started on another archive begins afresh.
  const [key, kept] = [`surgformer-${screen} ${location.pathname}`, { ...first }];
  try {
    Object.assign(kept, JSON.parse(sessionStorage.getItem(key) ?? "{}"));
    addEventListener("pagehide", () => sessionStorage.setItem(key, JSON.stringify(kept)));
  } catch {
    // A browser that forbids site data throws at the very name.
  }
  return kept;
}
