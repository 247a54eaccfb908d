// The part of a log that the page holds: excerpts that follow each other, of which the farthest give way.
import { element } from "./notices.js";

const MOST = 3000; // in weight, which is about a line or a span
const LETTERS = 100; // weigh as much

function drawLine(spans) {
  const className = spans.some(([, classes]) => classes.includes("stderr")) ? "errors" : "";
  const parts = spans.map(([text, classes]) =>
    classes && classes !== "stderr" ? element(classes.includes("hit") ? "mark" : "span", { className: classes }, text) : text,
  );
  return element("div", { className }, ...parts);
}

export class LogView {
  #excerpts = [];

  constructor(box) {
    this.box = box;
  }

  get first() {
    return this.#excerpts[0];
  }

  get last() {
    return this.#excerpts.at(-1);
  }

  /** How many pixels lie beyond the box's lower edge. */
  get below() {
    return this.box.scrollHeight - this.box.scrollTop - this.box.clientHeight;
  }

  show(excerpt) {
    this.#excerpts = [this.#draw(excerpt)];
    this.box.replaceChildren(this.last.node);
  }

  prepend(excerpt) {
    if (!excerpt.lines.length && !this.first.lines.length && this.first !== this.last) {
      this.first.start = excerpt.start;
      return;
    }
    this.#excerpts.unshift(this.#draw(excerpt));
    this.#inPlace(() => this.box.prepend(this.first.node));
    while (this.#tooMuch() && this.below > this.last.node.offsetHeight + 2 * this.box.clientHeight) {
      this.#excerpts.pop().node.remove();
    }
  }

  /** An excerpt that begins where the last does is a newer copy of that. */
  append(excerpt) {
    const old = excerpt.start === this.last.start ? this.#excerpts.pop() : undefined;
    const merges = !excerpt.lines.length && excerpt.end < excerpt.size && this.last?.lines.length === 0;
    if (merges) {
      old?.node.remove();
      Object.assign(this.last, { end: excerpt.end, size: excerpt.size });
      return;
    }
    this.#excerpts.push(this.#draw(excerpt, old));
    if (!old) this.box.append(this.last.node);
    while (this.#tooMuch() && this.box.scrollTop > this.first.node.offsetHeight + 2 * this.box.clientHeight) {
      this.#inPlace(() => this.#excerpts.shift().node.remove());
    }
  }

  #tooMuch() {
    return this.#excerpts.length > 2 && this.#excerpts.reduce((sum, one) => sum + one.weight, 0) > MOST;
  }

  /** Changes what is above the reader, without moving what they see. */
  #inPlace(change) {
    const { scrollHeight, scrollTop } = this.box;
    change();
    this.box.scrollTop = scrollTop + this.box.scrollHeight - scrollHeight;
  }

  /** The lines that `old` has already stay, and with them the reader's selection. */
  #draw(excerpt, old) {
    const node = old?.node ?? element("div");
    const rows = [...node.children];
    excerpt.lines.forEach((line, at) => {
      if (!rows[at]) node.append(drawLine(line));
      else if (JSON.stringify(line) !== JSON.stringify(old.lines[at])) rows[at].replaceWith(drawLine(line));
    });
    for (const row of rows.slice(excerpt.lines.length)) row.remove();
    return { ...excerpt, node, weight: 1 + node.querySelectorAll("*").length + node.textContent.length / LETTERS };
  }
}
