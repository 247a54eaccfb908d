// A folder of a volume: uploads by dropping or picking, renaming, and the listing of a claim, which is not live.
import { refresh } from "../live.js";
import { morph } from "../morph.js";
import { ask, element, notify } from "../notices.js";
import { localise } from "../times.js";
import { Upload } from "../uploading.js";

const listing = document.getElementById("listing");
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function sizeOf(bytes) {
  const power = Math.floor(Math.log2(bytes || 1) / 10);
  return power ? `${(bytes / 1024 ** power).toFixed(1)} ${"KMGTP"[power - 1]}iB` : `${bytes} B`;
}

async function list() {
  if ("live" in listing.dataset) return refresh();
  const url = `${location.pathname}${location.search || "?"}&listed=1`;
  const text = await fetch(url, { headers: { Accept: "text/html" } }).then((got) => got.text()).catch(() => "");
  const fresh = new DOMParser().parseFromString(text, "text/html");
  localise(fresh);
  if (fresh.getElementById("listing")) return morph(listing, fresh.getElementById("listing"));
  const said = fresh.querySelector("#failure p")?.textContent ?? "The server does not answer. Try Refresh.";
  listing.replaceChildren(element("p", { className: "note bad" }, said));
}

async function* beneath(entry) {
  const path = entry.fullPath.slice(1);
  if (entry.isFile) return yield { path, file: await new Promise((...ends) => entry.file(...ends)) };
  yield { path };
  const reader = entry.createReader();
  for (let some; (some = await new Promise((...ends) => reader.readEntries(...ends))).length; ) {
    for (const one of some) yield* beneath(one);
  }
}

/** A drop can be read only while its event lasts, so this takes hold of its items at once. */
function dropped(transfer) {
  const items = [...transfer.items].filter((one) => one.kind === "file");
  const tops = items.map((one) => [one.webkitGetAsEntry(), one.getAsFile()]);
  return (async function* () {
    for (const [entry, file] of tops) yield* entry?.isDirectory ? beneath(entry) : [{ path: file.name, file }];
  })();
}

function mayReplace(names) {
  const rest = names.length > 8 ? [`and ${names.length - 8} more`] : [];
  const lines = [...names.slice(0, 8), ...rest].join("\n");
  return ask(`This folder already has:\n\n${lines}\n\nReplace the files that have the same names?`, "Replace");
}

export default function start(panel) {
  let [line, unfinished] = [Promise.resolve(), 0];

  function enqueue(source) {
    const [title, detail] = [element("b", { className: "clip" }, "Waiting to upload…"), element("small")];
    const [bar, control] = [element("progress", { ariaLabel: "Upload" }), new AbortController()];
    const button = element("button", { className: "small", onclick: () => control.abort() }, "Cancel");
    const card = panel.appendChild(element("section", { className: "card" }, title, button, bar, detail));
    const items = [];
    let [files, bytes] = [0, 0];
    const upload = new Upload(panel.dataset.volume, JSON.parse(panel.dataset.path), control.signal, () => {
      title.textContent = upload.stalled ? "Waiting for the server…" : `Uploading ${upload.current}`;
      bar.value = (upload.bytes + upload.files) / (bytes + files || 1);
      detail.textContent = `${upload.files} of ${counted(files, "file")} · ${sizeOf(upload.bytes)} of ${sizeOf(bytes)}`;
    });

    async function run() {
      try {
        for await (const item of source) {
          control.signal.throwIfAborted();
          items.push(item);
          if (item.file) [files, bytes] = [files + 1, bytes + item.file.size];
        }
        const taken = await upload.existing([...new Set(items.map((one) => one.path.split("/")[0]))]);
        if (taken.length && !(await mayReplace(taken))) return card.remove();
        await upload.put(items);
        notify(`Uploaded ${counted(files, "file")}, ${sizeOf(bytes)}.`);
        card.remove();
      } catch (error) {
        const sofar = `${upload.files} of ${counted(files, "file")} arrived.`;
        if (control.signal.aborted) notify(`The upload is cancelled. ${sofar}`), card.remove();
        title.textContent = `The upload has stopped. ${sofar}`;
        Object.assign(button, { textContent: "Close", onclick: () => card.remove() });
        card.replaceChildren(title, button, element("p", { className: "note bad", role: "alert" }, error.message));
      }
      list();
    }

    unfinished++;
    line = line.then(run).finally(() => unfinished--);
  }

  addEventListener("beforeunload", (event) => {
    if (unfinished && !document.activeElement.closest("#listing form")) event.preventDefault(); // a download stays
  });

  const writes = "writes" in panel.dataset;
  for (const kind of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(kind, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      listing.classList.toggle("dropping", writes && kind === "dragover");
      if (kind === "drop" && writes) enqueue(dropped(event.dataTransfer));
      else if (kind === "drop") notify("You can only read this volume. An admin can make you a writer.", "bad");
    });
  }

  document.addEventListener("change", ({ target }) => {
    if (!target.files?.length) return;
    enqueue([...target.files].map((file) => ({ path: file.webkitRelativePath || file.name, file })));
    target.value = "";
  });

  document.addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    if (button?.dataset.picks) document.getElementById(button.dataset.picks).click();
    if (button?.id === "look-again") list();
    if (!button?.dataset.renames) return;
    const form = document.querySelector("#rename form");
    form.setAttribute("action", button.dataset.renames);
    form.querySelector("[role=alert]").hidden = true;
    form.elements.name.value = button.value;
    form.parentElement.showModal();
    form.elements.name.select();
  });

  if ("live" in listing.dataset) return;
  document.addEventListener("done", list);
  if (document.getElementById("opening")) list();
}
