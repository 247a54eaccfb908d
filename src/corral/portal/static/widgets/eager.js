// While this element is on the page, the page is renewed more often: what it shows changes with no commit.
import { refresh } from "../live.js";

const BEAT = 2000;

export default async function (element) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, BEAT));
    if (!element.isConnected) return;
    if (!document.hidden) await refresh();
  }
}
