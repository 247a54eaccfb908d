// A form of choices that goes to the page which they name. Keys walk through the choices, so they get a button.
export default function (widget) {
  const form = widget.closest("form");
  let byKeys = false;
  form.addEventListener("pointerdown", () => (byKeys = false));
  form.addEventListener("keydown", (event) => {
    byKeys = event.key.startsWith("Arrow") || /^\w$/.test(event.key);
  });
  form.addEventListener("change", ({ target }) => {
    if (target.name !== "run") form.elements.run?.setAttribute("disabled", ""); // another task has other runs
    if (byKeys) widget.firstElementChild.hidden = false;
    else form.requestSubmit();
  });
}
