// The submit page: checks as one types, shows the expected start, and sends the job once.
import { draftOf, randomKey } from "../draft.js";
import { ask, element, notify, notifyOnNextPage } from "../notices.js";
import { call } from "../session.js";
import { localise } from "../times.js";

const CHECK_AFTER = 300;
const FORECAST_AFTER = 900; // each costs the server a fork
const FORECAST_AGAIN = 30000;
const MOST_READ = 2 ** 20 + 1; // enough for the server to say that a file is too large

/** Runs the work once the calls have paused, and never twice at a time. It is told whether it is still wanted. */
function whenCalm(delay, work) {
  let [timer, turn, running] = [0, 0, Promise.resolve()];
  return (wait = delay) => {
    const own = ++turn;
    const wanted = () => own === turn;
    clearTimeout(timer);
    timer = setTimeout(() => (running = running.then(() => wanted() && work(wanted))), wait);
  };
}

export default async function start(form) {
  const [alert, outlook, problems, clear] = ["[role=alert]", "#outlook", "#problems", "#clear"].map((one) =>
    form.querySelector(one),
  );
  const [draft, url, { text }] = [draftOf(form), form.getAttribute("action"), form.elements];
  const invitation = outlook.firstElementChild;
  let editor;

  function post(path, more = {}) {
    const body = new URLSearchParams(new FormData(form));
    for (const pair of Object.entries({ utc_offset: -60 * new Date().getTimezoneOffset(), ...more })) body.set(...pair);
    return call(url + path, { method: "POST", body });
  }

  async function rendered(path) {
    try {
      const part = new DOMParser().parseFromString(await (await post(path)).text(), "text/html");
      localise(part);
      return [...part.body.children];
    } catch (error) {
      return [element("p", { className: "note bad" }, error.message)];
    }
  }

  const forecast = whenCalm(FORECAST_AFTER, async (wanted) => {
    let parts = [invitation];
    if (problems?.querySelector("[data-tone=bad]")) {
      parts = [element("p", { className: "faint" }, "Mend the file's errors to see when it would start.")];
    } else if (text.value.trim()) parts = await rendered("/preview");
    if (!wanted()) return;
    outlook.classList.remove("stale");
    if (parts.length !== outlook.children.length || parts.some((one, n) => !one.isEqualNode(outlook.children[n]))) {
      outlook.replaceChildren(...parts);
    }
  });

  const check = whenCalm(CHECK_AFTER, async (wanted) => {
    const parts = text.value.trim() ? await rendered("/check") : [];
    if (!wanted()) return;
    problems.replaceChildren(...parts);
    const placed = [...problems.querySelectorAll("li")].filter((one) => one.dataset.line);
    const remark = ({ dataset, lastElementChild: said }) => ({ ...dataset, message: said.textContent });
    editor.show(placed.map(remark), parts[0]?.dataset.format);
    forecast(FORECAST_AFTER - CHECK_AFTER);
  });

  form.addEventListener("input", ({ target }) => {
    if (!target.name) return;
    draft.key = randomKey();
    draft.keep();
    [alert.hidden, clear.hidden] = [true, false];
    outlook.classList.add("stale");
    if (editor && target === text) check();
    forecast();
  });

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    draft.keep();
    try {
      const answer = await (await post("", { key: draft.key })).json();
      draft.forget();
      if (answer.go) {
        notifyOnNextPage(answer.notice);
        return location.assign(answer.go);
      }
      notify(answer.notice);
      draft.key = randomKey();
      forecast(0);
    } catch (error) {
      const advice = error.status ? "" : " Submitting again will not make a second job.";
      const said = error.message + advice;
      Object.assign(alert, { textContent: said, hidden: false });
      for (const note of outlook.querySelectorAll(".note")) if (note.textContent === said) note.remove();
    }
    form.ariaBusy = null;
  });
  addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

  outlook.addEventListener("click", ({ target }) => {
    const field = form.elements[target.dataset.sets];
    if (!field) return;
    if (field.type === "checkbox") [field.checked, form.elements.image.value] = [true, ""];
    else if (field.options && !field.querySelector(`[value="${CSS.escape(target.value)}"]`)) return;
    else field.value = target.value;
    field.closest("details")?.setAttribute("open", "");
    field.focus({ preventScroll: true });
    field.dispatchEvent(new Event("input", { bubbles: true }));
  });

  clear.hidden = !draft.exists;
  clear.onclick = async () => {
    if (!(await ask("Discard what you have typed?", "Discard"))) return;
    draft.forget();
    location.reload();
  };

  async function load(name, content) {
    const isOwn = text.value.trim() && text.value !== load.last;
    if (isOwn && !(await ask(`Replace the text in the editor with ${name}?`, "Replace"))) return;
    form.elements.file_name.value = name;
    editor.replace((load.last = content));
  }

  async function open(file) {
    try {
      const body = await file.slice(0, MOST_READ).arrayBuffer();
      const answer = await (await call(`${url}/open`, { method: "POST", body })).json();
      if (editor) {
        notify(answer.notice, "warn");
        return await load(file.name, answer.text);
      }
      sessionStorage.setItem("corral.dropped", JSON.stringify([file.name, answer.text]));
      notifyOnNextPage(answer.notice);
      location.assign(`${url}?as=file`);
    } catch (error) {
      notify(`${file.name} cannot be opened. ${error.message}`, "bad");
    }
  }

  for (const kind of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(kind, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      form.classList.toggle("dropping", kind === "dragover");
      if (kind !== "drop") return;
      if (event.dataTransfer.files.length > 1) notify("Drop one job file at a time.", "bad");
      else open(event.dataTransfer.files[0]);
    });
  }

  setInterval(() => document.hidden || forecast(0), FORECAST_AGAIN);
  if (!problems) return forecast(0);

  editor = (await import("../editor.js")).editorFor(text, form.querySelector("#editor"));
  const [picker, starter] = [form.querySelector("#picker"), form.querySelector("#starter")];
  form.querySelector("#open").onclick = () => picker.click();
  picker.onchange = () => picker.files[0] && open(picker.files[0]).then(() => (picker.value = ""));
  starter.onchange = async () => {
    if (starter.value) await load(starter.value, `${starter.selectedOptions[0].dataset.text}\n`);
    starter.value = "";
  };
  problems.onclick = ({ target }) => target.matches("button") && editor.goTo(+target.parentElement.dataset.line);
  const dropped = JSON.parse(sessionStorage.getItem("corral.dropped"));
  sessionStorage.removeItem("corral.dropped");
  check(0);
  if (dropped) await load(...dropped);
}
