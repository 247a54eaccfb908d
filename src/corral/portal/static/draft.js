// Keeps what is typed into a form over a reload. It may hold secrets, so it ends with the tab.
const isTick = (field) => field.type === "checkbox";
const nameOf = (field) => (isTick(field) ? `${field.name} ${field.value}` : field.name);
const isTypedInto = (field) => "defaultValue" in field && !isTick(field) && field.value !== field.defaultValue;

export const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** Fills the form from the tab's draft. The `key` stays until the form is changed, so a repeat makes no second job. */
export function draftOf(form) {
  const place = `corral.draft ${document.documentElement.dataset.user} ${location.pathname}${location.search}`;
  const fields = [...form.elements].filter((field) => field.name);
  const kept = JSON.parse(sessionStorage.getItem(place));
  const early = fields.filter(isTypedInto); // before this script had come
  for (const field of fields) {
    const value = kept?.values[nameOf(field)];
    if (value === undefined || early.includes(field)) continue;
    const property = isTick(field) ? "checked" : "value";
    if (field[property] !== value) field.closest("details")?.setAttribute("open", "");
    field[property] = value;
  }
  const draft = {
    key: kept && !early.length ? kept.key : randomKey(),
    exists: Boolean(kept || early.length),
    keep() {
      const values = fields.map((field) => [nameOf(field), isTick(field) ? field.checked : field.value]);
      try {
        sessionStorage.setItem(place, JSON.stringify({ key: this.key, values: Object.fromEntries(values) }));
      } catch {
        this.forget(); // it is over the browser's limit, and an older draft would mislead
      }
    },
    forget: () => sessionStorage.removeItem(place),
  };
  if (early.length) draft.keep();
  return draft;
}
