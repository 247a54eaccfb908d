// A shell in a task, or the terminal of an interactive job's own command.
import { cameByClick } from "../arrival.js";
import { nonce } from "../session.js";
import { Stream } from "../stream.js";
import { FitAddon, Terminal } from "../vendor/xterm/index.js";

const RETRY = 2000;
const COLOURS = { red: "#ff8f87", green: "#7ddc9a", yellow: "#f0cb6e", blue: "#8db9ff", magenta: "#d5a8ff", cyan: "#6fdbd6" };

/**
 * xterm.js makes <style> elements, and gives true-colour cells a style attribute. This has it do both in ways that the
 * content policy allows. Its option `documentOverride` would not do: the cells and the scroll bar go around it.
 */
function keepWithinPolicy() {
  function setAttribute(name, value) {
    if (name === "style") this.style.cssText = value;
    else Element.prototype.setAttribute.call(this, name, value);
  }
  const create = document.createElement.bind(document);
  const more = { style: { nonce }, span: { setAttribute } };
  document.createElement = (tag, options) => Object.assign(create(tag, options), more[tag]);
}

function makeTerminal(screen) {
  keepWithinPolicy();
  const style = getComputedStyle(screen);
  const [background, foreground, fontFamily] = ["--console", "--on-console", "--mono"].map((name) => style.getPropertyValue(name));
  const terminal = new Terminal({
    fontFamily,
    fontSize: 13,
    lineHeight: 1.15,
    minimumContrastRatio: 4.5,
    scrollback: 5000,
    theme: { background, foreground, ...COLOURS },
  });
  const fit = new FitAddon();
  terminal.loadAddon(fit);
  terminal.open(screen);
  fit.fit();
  new ResizeObserver(() => fit.fit()).observe(screen);
  return terminal;
}

export default function (widget) {
  const part = (name) => widget.querySelector(`[data-part=${name}]`);
  const { job } = widget.dataset;
  let terminal, stream, retry;
  let kind = null; // "program" or "command", while the reader wants one
  let received = 0; // of the command's output
  let wanted = cameByClick(); // it opens as soon as the job can be entered

  function tell(text, tone = "") {
    Object.assign(part("state"), { textContent: text, className: `state ${tone}`, hidden: !text });
  }

  function arrange() {
    const closed = !widget.dataset.task;
    widget.hidden = closed && !terminal;
    part("blank").hidden = Boolean(terminal);
    for (const button of widget.querySelectorAll("[data-to]")) {
      button.hidden = closed || button.dataset.to === kind || (button.dataset.to === "command" && !widget.dataset.attachable);
    }
    part("leave").hidden = !kind;
    if (wanted && !closed && !document.hidden) open(widget.dataset.attachable ? "command" : "program");
  }

  function prepare() {
    terminal = makeTerminal(part("screen"));
    terminal.onData((text) => send(text, (keys) => new TextEncoder().encode(keys)));
    terminal.onBinary((text) => stream?.write(Uint8Array.from(text, (one) => one.charCodeAt(0))));
    terminal.onResize(({ rows, cols }) => stream?.resize(rows, cols));
    terminal.attachCustomKeyEventHandler((event) => {
      if (event.key !== "Escape" || !event.shiftKey) return true;
      widget.querySelector("button:not([hidden])")?.focus();
      return false;
    });
  }

  /** A command that reads a pipe has no terminal to echo the keys and to end its lines. */
  function send(text, encode) {
    if (terminal.options.convertEol) terminal.write((text = text.replaceAll("\r", "\n")));
    stream?.write(encode(text));
  }

  function open(to) {
    wanted = false;
    widget.hidden = false;
    if (terminal) terminal.reset();
    else prepare();
    [kind, received] = [to, null];
    terminal.options.convertEol = to === "command" && widget.dataset.attachable === "pipe";
    connect();
    terminal.focus();
  }

  function connect() {
    hangUp();
    tell("Connecting…", "warn");
    part("problem").hidden = true;
    const shell = { task: widget.dataset.task, env: { TERM: "xterm-256color" }, window: [terminal.rows, terminal.cols] };
    if (kind === "command") received ??= Number(widget.dataset.replayFrom);
    stream = new Stream(job, { to: kind, ...(kind === "command" ? { offset: received } : shell) }, {
      onReady({ task }) {
        tell(task ? `Shell in ${task}` : "Attached to the job's command", "good");
        stream.resize(terminal.rows, terminal.cols);
      },
      onData(bytes, passedOn) {
        received += bytes.length;
        terminal.write(bytes, passedOn);
      },
      onEnd: ended,
    });
    arrange();
  }

  function ended({ exit, error }) {
    if (error) Object.assign(part("problem"), { textContent: error.message, hidden: false });
    if (error) return leave("");
    if (exit) return leave(exit.code === null ? "The task has ended" : `The shell has ended with code ${exit.code}`);
    if (kind === "program" && part("state").matches(".good")) {
      terminal.write("\x1b[!p\x1b[?1047l\r\n[The connection was lost, and the shell with it. A new one follows.]\r\n");
    }
    hangUp();
    tell("Reconnecting…", "warn");
    retry = setTimeout(connect, RETRY);
  }

  function hangUp() {
    clearTimeout(retry);
    stream?.close();
    stream = null;
  }

  function leave(why) {
    const hadFocus = widget.contains(document.activeElement);
    hangUp();
    kind = null;
    tell(why);
    arrange();
    if (hadFocus) widget.querySelector("button:not([hidden])")?.focus();
  }

  for (const button of widget.querySelectorAll("[data-to]")) button.onclick = () => open(button.dataset.to);
  part("leave").onclick = () => leave("Closed");
  document.addEventListener("refreshed", arrange);
  arrange();
}
