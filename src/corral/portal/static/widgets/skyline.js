// Draws the blocks of skyline.py. Users' text goes only onto the canvas.
import { root } from "../session.js";
import { echarts } from "../vendor/echarts/index.js";

const TONES = { used: "busy", kept: "hold", reserved: "warn", taken: "faint" };
const WHEN = new Intl.DateTimeFormat(undefined, { weekday: "short", hour: "numeric", minute: "2-digit" });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

const font = getComputedStyle(document.body).fontFamily;
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const plain = (text) => text.replaceAll("{", "{\u200b"); // or {a|b} would be read as a style

function tick(at) {
  const date = new Date(at);
  return (date.getHours() || date.getMinutes() ? CLOCK : DAY).format(date);
}

function tip(block, edge) {
  const from = block.use === "reserved" ? `Reserved from ${WHEN.format(block.start * 1000)}\n` : "";
  const until = block.end < edge ? `Ends by ${WHEN.format(block.end * 1000)}` : "Goes on beyond this chart";
  return plain(`${block.label.slice(0, 60)}\n${block.about}\n${from}${until}`);
}

function shape(block, api) {
  const [x, y] = api.coord([block.start * 1000, block.base + block.height]);
  const [right, bottom] = api.coord([block.end * 1000, block.base]);
  const [width, height] = [Math.max(right - x, 2), bottom - y];
  const tone = TONES[block.use];
  const fill = colour(block.use === "taken" ? "sunken" : `${tone}-soft`);
  const outline = { stroke: colour(tone), lineWidth: Math.min(1, height / 6), lineDash: block.use === "reserved" && [5, 3] };
  const text = width > 40 && height > 13 ? plain(block.label) : "";
  return {
    type: "rect",
    shape: { x, y, width, height },
    style: { fill, ...outline },
    cursor: block.job ? "pointer" : "default",
    textConfig: { position: "insideLeft" },
    textContent: { style: { text, fill: colour(tone), width: width - 10, overflow: "truncate", fontSize: 12, fontFamily: font } },
  };
}

function options({ now, edge, axis, most, blocks }) {
  const [faint, lines] = [colour("faint"), { lineStyle: { color: colour("line") } }];
  const top = Math.ceil(Math.max(1, most ?? 0, ...blocks.map((block) => block.base + block.height)));
  return {
    animation: false,
    textStyle: { fontFamily: font },
    grid: { left: 44, right: 12, top: 32, bottom: 26 },
    tooltip: {
      renderMode: "richText",
      confine: true,
      formatter: ({ dataIndex }) => tip(blocks[dataIndex], edge),
      backgroundColor: colour("card"),
      borderColor: colour("edge"),
      textStyle: { color: colour("text"), fontSize: 12, fontFamily: font },
    },
    xAxis: {
      type: "time",
      min: now * 1000,
      max: edge * 1000,
      axisLine: lines,
      axisLabel: { color: faint, formatter: tick, hideOverlap: true },
    },
    yAxis: {
      name: most ? `${axis}, of ${Math.round(most).toLocaleString()}` : axis,
      nameTextStyle: { color: faint, align: "left" },
      max: top,
      minInterval: 1,
      splitLine: lines,
      axisLabel: { color: faint, showMaxLabel: top < 8 },
    },
    series: {
      type: "custom",
      data: blocks.map((block) => [block.start * 1000, block.base]),
      renderItem: ({ dataIndex }, api) => shape(blocks[dataIndex], api),
    },
  };
}

export default function (widget) {
  const chart = echarts.init(widget, null, { renderer: "canvas" });
  const [sizes, watching] = [new ResizeObserver(() => chart.resize()), new AbortController()];
  let data;
  function draw() {
    if (widget.isConnected) return chart.setOption(options((data = JSON.parse(widget.dataset.chart))));
    watching.abort();
    sizes.disconnect();
    chart.dispose();
  }
  for (const event of ["refreshed", "themed"]) document.addEventListener(event, draw, { signal: watching.signal });
  chart.on("click", ({ dataIndex }) => {
    const { job } = data.blocks[dataIndex];
    if (job) location.assign(`${root}/jobs/${encodeURIComponent(job)}`);
  });
  draw();
  sizes.observe(widget);
}
