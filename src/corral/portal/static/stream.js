// A stream into a task, as wire/streams.py lays it down.
import { openSocket } from "./session.js";

const [INPUT, STDOUT, STDERR, , CREDIT, RESIZE, OPEN, READY, EXIT, ERROR] = Array(10).keys();
const WINDOW = 2 ** 20;
const MAX_DATA = 2 ** 18;

export class Stream {
  #socket;
  #credit = WINDOW;
  #unsent = [];
  #ready = false;

  /** `onData(bytes, passedOn)` calls the second once it has dealt with them. `onEnd` gets { exit }, { error } or {}. */
  constructor(job, request, { onReady, onData, onEnd }) {
    const socket = (this.#socket = openSocket(`/api/v1/jobs/${encodeURIComponent(job)}/stream`, "corral.stream.v1"));
    let end = {};
    socket.binaryType = "arraybuffer";
    socket.onopen = () => this.#tell(OPEN, request);
    socket.onclose = () => onEnd(end);
    socket.onmessage = ({ data }) => {
      const [kind, payload] = [new Uint8Array(data)[0], new Uint8Array(data, 1)];
      const fields = () => JSON.parse(new TextDecoder().decode(payload));
      if (kind === STDOUT || kind === STDERR) onData(payload, () => this.#tell(CREDIT, { bytes: payload.length }));
      else if (kind === EXIT) end = { exit: fields() };
      else if (kind === ERROR) end = { error: fields() };
      else if (kind === CREDIT) this.#flush(fields().bytes);
      else if (kind === READY) {
        this.#ready = true;
        this.#flush();
        onReady(fields());
      }
    };
  }

  write(bytes) {
    this.#unsent.push(bytes);
    this.#flush();
  }

  resize(rows, columns) {
    if (this.#ready) this.#tell(RESIZE, { rows, columns });
  }

  close() {
    this.#socket.onclose = this.#socket.onmessage = null;
    this.#socket.close();
  }

  #flush(credit = 0) {
    this.#credit += credit;
    while (this.#ready && this.#credit && this.#unsent.length) {
      const bytes = this.#unsent.shift();
      const size = Math.min(bytes.length, this.#credit, MAX_DATA);
      if (size < bytes.length) this.#unsent.unshift(bytes.subarray(size));
      this.#credit -= size;
      this.#send(INPUT, bytes.subarray(0, size));
    }
  }

  #tell(kind, fields) {
    this.#send(kind, new TextEncoder().encode(JSON.stringify(fields)));
  }

  #send(kind, payload) {
    const message = new Uint8Array(1 + payload.length).fill(kind, 0, 1);
    message.set(payload, 1);
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(message);
  }
}
