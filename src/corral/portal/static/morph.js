// Makes a part of the page like a newer copy, and leaves what the reader has done: focus, typing, ticks, open parts.
const READERS = ["open", "aria-busy"];

const keyOf = (node) => node.nodeName + (node.getAttribute?.("id") ?? "");

/** A widget gets new attributes only, since its content is its own. */
export function morph(old, now) {
  const focused = document.activeElement;
  morphNode(old, now);
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true }); // a row loses it when it moves
}

function morphNode(old, now) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== now.nodeValue) old.nodeValue = now.nodeValue;
    return;
  }
  if (old.matches("dialog[open], [role=alert]")) return;
  const isWidget = old.matches("[data-widget]");
  for (const name of new Set([...(isWidget ? [] : old.getAttributeNames()), ...now.getAttributeNames()])) {
    const value = now.getAttribute(name);
    if (READERS.includes(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  if (!isWidget) morphChildren(old, now);
}

function morphChildren(old, now) {
  const spare = Map.groupBy(old.childNodes, keyOf);
  const pairs = [...now.childNodes].map((child) => [spare.get(keyOf(child))?.shift(), child]);
  for (const gone of [...spare.values()].flat()) gone.remove();
  let place = old.firstChild;
  for (const [kept, child] of pairs) {
    if (kept) morphNode(kept, child);
    if (kept && kept === place) place = place.nextSibling;
    else old.insertBefore(kept ?? child, place);
  }
}
