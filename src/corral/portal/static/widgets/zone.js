// Puts the reader's time zone into the address, for a page whose days the server counts.
import { refresh } from "../live.js";

export default function () {
  const url = new URL(location);
  if (url.searchParams.get("zone")) return;
  url.searchParams.set("zone", Intl.DateTimeFormat().resolvedOptions().timeZone ?? "UTC");
  history.replaceState(null, "", url);
  refresh();
}
