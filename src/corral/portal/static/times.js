// Times, in the reader's zone and language.
const FORMS = {
  full: new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" }),
  day: new Intl.DateTimeFormat(undefined, { dateStyle: "medium" }),
  clock: new Intl.DateTimeFormat(undefined, { timeStyle: "short" }),
};
const WHOLE = new Intl.DateTimeFormat(undefined, { dateStyle: "full", timeStyle: "long" });
const RELATIVE = new Intl.RelativeTimeFormat("en", { style: "short" });
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];

function ago(date) {
  const seconds = (date - Date.now()) / 1000;
  const [unit, length] = UNITS.find(([, one]) => Math.abs(seconds) >= (one > 60 ? 2 * one : one)) ?? [];
  return unit ? RELATIVE.format(Math.round(seconds / length), unit) : seconds > 5 ? "within a minute" : "just now";
}

export function localise(within) {
  for (const time of within.querySelectorAll("time[data-form]")) {
    const date = new Date(time.dateTime);
    time.textContent = FORMS[time.dataset.form]?.format(date) ?? ago(date);
    time.title = WHOLE.format(date);
  }
}
