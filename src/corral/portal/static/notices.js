// Brief messages and questions.
const LATER = "corral.notice";

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function notify(text, tone = "") {
  if (!text) return;
  const note = element("p", { className: `note ${tone}`, onclick: () => note.remove() }, text);
  document.getElementById("notices").append(note);
  setTimeout(() => note.remove(), 4000 + 60 * text.length);
}

export const notifyOnNextPage = (text) => sessionStorage.setItem(LATER, text);

export function showKeptNotice() {
  notify(sessionStorage.getItem(LATER));
  sessionStorage.removeItem(LATER);
}

/** Resolves to whether the reader has agreed. */
export function ask(question, verb) {
  const buttons = [element("button", {}, "Cancel"), element("button", { className: "primary", value: "yes" }, verb)];
  const parts = [element("p", { className: "lines" }, question), element("div", { className: "row end" }, ...buttons)];
  const form = element("form", { method: "dialog", className: "stack" }, ...parts);
  const dialog = element("dialog", { ariaLabel: question }, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
