// Keeps a log's view filled: at its end while the reader follows, and else around where they have scrolled to.
import { LogView } from "../log_view.js";
import { call } from "../session.js";

const FAR_BEHIND = 512 * 1024; // a follower skips what it could not show anyway
const BREATH = 200;
const RETRY = 1500;

const sleep = (time) => new Promise((resolve) => setTimeout(resolve, time));

export default function (widget) {
  const part = (name) => widget.querySelector(`[data-part=${name}]`);
  const box = part("log");
  const view = new LogView(box);
  const form = widget.querySelector("form[role=search]");
  const address = location.href;
  let following = true;
  let jump = {}; // what to ask for, to begin anew
  let hit = null;
  let turn = new AbortController(); // ends when the next step may be another
  let state = "loading"; // or "waiting" for more output, or "idle"
  let top = 0; // where it was last scrolled to
  let search = null;

  async function get(what, query, signal) {
    const url = `${widget.dataset.url}/${what}?${widget.dataset.choice}&${new URLSearchParams(query)}`;
    return (await call(url, { signal })).json();
  }

  function setFollowing(value) {
    following = value;
    part("follow").hidden = value;
    // So that the page does not move on to a newer attempt under the reader's eyes.
    history.replaceState(null, "", value ? address : `?${widget.dataset.choice}`);
  }

  function goTo(query, follow = false) {
    jump = query;
    hit = query.hit ? query : null;
    setFollowing(follow);
    turn.abort();
  }

  const wantsEarlier = () => view.first.start > 0 && box.scrollTop < box.clientHeight;
  const wantsLater = () => following || view.below < box.clientHeight;

  /** Says whether there was anything to do. */
  async function step(signal) {
    const { first, last } = view;
    if (!jump && following && last.size - last.end > FAR_BEHIND) jump = {};
    if (jump) {
      view.show(await get("excerpt", jump, signal));
      jump = null;
      const mark = box.querySelector("mark");
      box.scrollTop = mark ? mark.offsetTop - box.clientHeight / 3 : 0;
    } else if (wantsEarlier()) {
      view.prepend(await get("excerpt", { end: first.start }, signal));
    } else if (wantsLater() && last.end < last.size) {
      view.append(await get("excerpt", { start: last.end }, signal));
    } else if (wantsLater() && last.may_grow) {
      state = "waiting";
      await sleep(BREATH);
      const marked = hit?.hit >= last.start && hit;
      view.append(await get("excerpt", { ...marked, start: last.start, seen: last.size }, signal));
    } else return false;
    if (following) box.scrollTop = box.scrollHeight;
    top = box.scrollTop;
    tell(view.last.may_grow ? "Live" : "", "busy");
    part("blank").hidden = view.last.size > 0;
    part("blank").textContent = view.last.may_grow ? "Nothing has been printed yet." : "Nothing was printed.";
    return true;
  }

  function tell(text, tone) {
    Object.assign(part("state"), { textContent: text, className: `state ${tone}`, hidden: !text });
  }

  async function run() {
    while (widget.isConnected) {
      const { signal } = (turn = new AbortController());
      state = "loading";
      try {
        if (!document.hidden && (await step(signal))) continue;
        state = "idle";
        if (!signal.aborted) await new Promise((resolve) => (signal.onabort = resolve));
      } catch (error) {
        if (signal.aborted) continue;
        tell(error.status >= 400 && error.status < 500 ? error.message : "Reconnecting…", "warn");
        await sleep(RETRY);
      }
    }
  }

  async function find(backwards) {
    search?.abort();
    const { signal } = (search = new AbortController());
    const text = form.elements.text.value;
    const say = (words) => (part("found").textContent = words);
    const from = form.dataset.sought === text && hit ? { at: hit.hit + (backwards ? 0 : 1) } : null;
    if (!text) return say("");
    try {
      for (let place = from; ; ) {
        const found = await get("search", { text, backwards, ...place }, signal);
        const share = (at) => `${Math.floor((100 * at) / found.size)}%`;
        form.dataset.sought = found.hit ? text : "";
        if (found.hit) {
          goTo({ hit: found.hit[0], hit_end: found.hit[1] });
          return say(`Found at ${share(found.hit[0])} of the log`);
        }
        if (found.go_on_at === null) {
          return say(from ? `No more. Once again starts at the ${backwards ? "end" : "top"}.` : "Not found");
        }
        place = { at: found.go_on_at };
        say(`Searching, at ${share(found.go_on_at)}…`);
      }
    } catch (error) {
      if (!signal.aborted) say(error.message);
    }
  }

  box.addEventListener("scroll", () => {
    if (jump) return;
    const atEnd = view.below < 4 && view.last.end === view.last.size;
    if (following ? box.scrollTop < top && view.below >= 4 : box.scrollTop > top && atEnd) setFollowing(!following);
    top = box.scrollTop;
    if (state === "idle" || (state === "waiting" && (wantsEarlier() || !wantsLater()))) turn.abort();
  });
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Home" && event.key !== "End") return;
    event.preventDefault();
    part(event.key === "Home" ? "top" : "follow").click();
  });
  part("top").onclick = () => goTo({ start: 0 });
  part("follow").onclick = () => {
    goTo({}, true);
    box.focus({ preventScroll: true });
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    find(event.submitter?.value === "previous");
  };
  form.elements.text.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    find(event.shiftKey);
  };
  form.elements.text.oninput = () => {
    search?.abort();
    part("found").textContent = "";
  };
  document.addEventListener("visibilitychange", () => turn.abort());
  document.addEventListener("refreshed", () => widget.isConnected || turn.abort());
  run();
}
