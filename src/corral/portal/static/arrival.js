import { root } from "./session.js";

/** Whether the reader has clicked their way here. A link from elsewhere, also by way of signing in, starts nothing. */
export function cameByClick() {
  const own = `${location.origin}${root}/`;
  const fresh = performance.getEntriesByType("navigation")[0]?.type === "navigate";
  return fresh && document.referrer.startsWith(own) && !document.referrer.startsWith(`${own}sign-in`);
}
