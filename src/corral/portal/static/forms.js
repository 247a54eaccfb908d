// Sends each POST form with the token. A refusal shows in the form's alert, and what was typed stays.
import { refresh } from "./live.js";
import { ask, notify, notifyOnNextPage } from "./notices.js";
import { call, keepToken } from "./session.js";

document.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  if (form.getAttribute("method") !== "post" || event.defaultPrevented) return;
  event.preventDefault();
  const body = new URLSearchParams(new FormData(form, button));
  const question = button?.dataset.ask ?? form.dataset.ask;
  if (form.ariaBusy || (question && !(await ask(question, button.textContent.trim() || button.ariaLabel)))) return;
  const alert = form.querySelector("[role=alert]");
  form.ariaBusy = "true";
  try {
    const url = button?.getAttribute("formaction") ?? form.getAttribute("action");
    const answer = await (await call(url, { method: "POST", body })).json();
    if (alert) alert.hidden = true;
    await settle(form, answer);
  } catch (error) {
    if (alert) Object.assign(alert, { textContent: error.message, hidden: false });
    else notify(error.message, "bad");
    form.dispatchEvent(new CustomEvent("refused", { detail: error, bubbles: true }));
  } finally {
    form.ariaBusy = null;
  }
});

async function settle(form, answer) {
  if ("token" in answer) keepToken(answer.token);
  if (answer.go) {
    notifyOnNextPage(answer.notice);
    return location.assign(answer.go);
  }
  form.closest("dialog")?.close();
  form.reset();
  form.dispatchEvent(new CustomEvent("done", { detail: answer, bubbles: true }));
  notify(answer.notice);
  await refresh();
}

document.addEventListener("click", ({ target }) => {
  document.getElementById(target.closest("[data-opens]")?.dataset.opens)?.showModal();
  target.closest("[data-closes]")?.closest("dialog").close();
});
