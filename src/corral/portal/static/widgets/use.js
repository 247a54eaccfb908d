// One plot of a job's Use tab: the mean as a line, the peak as a shade, and the request as a dashed line.
import { chart, moment, timeAxis, valueAxis } from "../charts.js";

const rounded = (value, digits) => Number(value.toFixed(digits));

function amount(value, unit) {
  if (unit !== "Mi") return `${rounded(value, 2)}`;
  const power = (value >= 2 ** 10) + (value >= 2 ** 20);
  return value ? `${rounded(value / 1024 ** power, 1)}${"MGT"[power]}i` : "0";
}

/** A point for the end of each stretch. The line breaks where nothing was measured. */
function points({ begins, ends }, values) {
  return values.flatMap((value, at) => {
    const [begin, end] = [begins[at] * 1000, ends[at] * 1000];
    const gap = at && begins[at] > ends[at - 1] ? [[begin - 1, null]] : [];
    const opens = !at || gap.length || values[at - 1] === null;
    return [...gap, ...(opens ? [[begin, value]] : []), [end, value]];
  });
}

/** ECharts steps by tens, which makes odd sizes. */
function scale({ unit, peak, requests }) {
  const most = Math.max(peak, ...requests, unit === "Mi" ? 1 : 0.1);
  if (unit !== "Mi") return peak ? {} : { max: most };
  const interval = 2 ** Math.ceil(Math.log2(most / 5));
  return { interval, max: Math.ceil(most / interval) * interval };
}

export default function (element) {
  chart(element, (look) => {
    const curve = JSON.parse(element.dataset.curve);
    const written = (value) => amount(value, curve.unit);
    const line = (name, values, more) => ({ type: "line", name, data: points(curve, values), showSymbol: false, emphasis: { disabled: true }, ...more });
    const told = (parts) => parts.filter(({ value }) => value[1] !== null).map(({ seriesName, value }) => `${seriesName}: ${written(value[1])}`);
    const request = { color: look.warn, symbol: "none", step: "start", lineStyle: { type: "dashed", width: 1.5 } };
    return {
      xAxis: timeAxis(look, { min: curve.begins[0] * 1000, max: curve.ends.at(-1) * 1000 }),
      yAxis: valueAxis(look, written, { max: null, interval: null, ...scale(curve) }),
      tooltip: { formatter: (parts) => [moment(parts[0].value[0]), ...(told(parts).length ? told(parts) : ["Not measured"])].join("\n") },
      series: [
        line("Mean", curve.means, { color: look.accent, z: 4, lineStyle: { width: 1.75 } }),
        line("Peak", curve.peaks, { color: look.accent, symbol: "none", lineStyle: { width: 0 }, areaStyle: { opacity: 0.2 } }),
        ...(curve.requests.some(Boolean) ? [line(curve.limit, curve.requests, request)] : []),
      ],
    };
  });
}
