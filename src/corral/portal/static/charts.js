// What all charts share: ECharts on a canvas, in the page's colours, with times in the reader's zone.
import { echarts } from "./vendor/echarts/index.js";

const COLOURS = ["text", "faint", "line", "edge", "card", "sunken", "accent", "good", "busy", "warn", "bad", "hold"];
const format = (parts) => new Intl.DateTimeFormat(undefined, parts).format;
const DAY = format({ month: "short", day: "numeric" });
const MINUTE = format({ timeStyle: "short" });
const SECOND = format({ timeStyle: "medium" });
export const moment = format({ dateStyle: "medium", timeStyle: "medium" });

/**
 * Keeps a chart in the element, which needs a height. `draw(look)` returns ECharts' option, and is called again when
 * the theme or one of the element's data attributes changes. `look` has the colours of theme.css by name.
 */
export function chart(element, draw) {
  const made = echarts.init(element);
  const ended = new AbortController();
  const drawn = () => JSON.stringify([element.dataset, document.documentElement.dataset.theme]);
  let shown;
  const sizes = new ResizeObserver(() => element.isConnected && made.resize());

  function render() {
    if (!element.isConnected) {
      ended.abort();
      sizes.disconnect();
      return made.dispose();
    }
    if (shown === (shown = drawn())) return;
    const style = getComputedStyle(element);
    const look = Object.fromEntries(COLOURS.map((name) => [name, style.getPropertyValue(`--${name}`).trim()]));
    const { tooltip, ...own } = draw(look);
    const option = {
      animation: false,
      textStyle: { fontFamily: style.fontFamily, color: look.faint },
      grid: { left: 4, right: 32, top: 12, bottom: 4, outerBoundsMode: "same" },
      ...own,
      tooltip: {
        trigger: "axis",
        confine: true,
        backgroundColor: look.card,
        borderColor: look.line,
        borderWidth: 1,
        textStyle: { color: look.text, fontSize: 13, lineHeight: 19 },
        axisPointer: { lineStyle: { color: look.edge } },
        ...tooltip,
        renderMode: "richText", // and never HTML
      },
    };
    made.setOption(option, { replaceMerge: ["series"] });
  }

  for (const event of ["themed", "refreshed"]) document.addEventListener(event, render, { signal: ended.signal });
  sizes.observe(element);
  render();
  return made;
}

/** For a user's text in a label or a tooltip, where `{name|text}` would be taken for a style. */
export const plain = (text) => String(text).replaceAll("{", "{\u200b");

function tick(value) {
  const date = new Date(value);
  return (date.getSeconds() ? SECOND : date.getHours() || date.getMinutes() ? MINUTE : DAY)(date);
}

/** Its values are milliseconds since 1970. */
export const timeAxis = (look, more = {}) => ({
  type: "time",
  minInterval: 1000,
  splitNumber: 4,
  axisLine: { lineStyle: { color: look.edge } },
  axisLabel: { color: look.faint, hideOverlap: true, padding: [0, 6], formatter: tick },
  ...more,
});

export const valueAxis = (look, formatter, more = {}) => ({
  type: "value",
  min: 0,
  splitNumber: 4,
  splitLine: { lineStyle: { color: look.line } },
  axisLabel: { color: look.faint, formatter },
  ...more,
});
