// A page on another port of this host can write a cookie under the name of ours, to pass its own session off as the
// reader's. Ours is hidden from scripts, so one that shows is planted: it goes, and the page is asked for again.
const planted = () => document.cookie.match(/(?<=^|; )corral_[^=;]*/g) ?? [];

/** Says whether there was one. */
export function dropPlantedCookies() {
  if (!planted().length) return false;
  const paths = [...location.pathname.matchAll(/\/|$/g)].flatMap(({ index }) => [index, index + 1]);
  const domains = location.hostname.split(".").map((_, at, labels) => `; domain=${labels.slice(at).join(".")}`);
  for (const name of planted()) {
    for (const path of paths.map((end) => location.pathname.slice(0, end))) {
      for (const rest of ["", ...domains].flatMap((domain) => [domain, `${domain}; secure; partitioned`])) {
        document.cookie = `${name}=; max-age=0; path=${path}${rest}`;
      }
    }
  }
  if (planted().length) document.body.replaceChildren("Another page has tampered with this site's cookies. Clear them.");
  else location.reload();
  return true;
}
