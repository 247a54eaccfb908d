// Puts files into a volume through the native API: small ones in batches, large ones in pieces that can be resumed.
import { call, root } from "./session.js";

const PIECE = 4 * 2 ** 20;
const SMALL = 256 * 2 ** 10;
const BATCH = 200;
const PASSING = [0, 429, 502, 503, 504];
const CRC = Uint32Array.from({ length: 256 }, (_, value) => {
  for (let bit = 0; bit < 8; bit++) value = (value >>> 1) ^ (value & 1 ? 0xedb88320 : 0);
  return value;
});

/** As zlib's, which the server asks for and no browser has. */
function crc32(bytes, before = 0) {
  let sum = ~before;
  for (let at = 0; at < bytes.length; at++) sum = CRC[(sum ^ bytes[at]) & 255] ^ (sum >>> 8);
  return ~sum >>> 0;
}

/** The server spells a byte that is not UTF-8 as a lone surrogate. */
const inQuery = (path) =>
  [...path].map((one) => (one.isWellFormed() ? encodeURIComponent(one) : `%${(one.charCodeAt(0) & 255).toString(16)}`)).join("");

async function bytesOf(file, start, end) {
  try {
    return new Uint8Array(await file.slice(start, end).arrayBuffer());
  } catch {
    throw new Error(`${file.name} cannot be read. It may have changed since it was chosen.`);
  }
}

function base64(bytes) {
  let text = "";
  for (let at = 0; at < bytes.length; at += 8192) text += String.fromCharCode(...bytes.subarray(at, at + 8192));
  return btoa(text);
}

const unlessMissing = (error) => {
  if (error.status !== 404) throw error;
};

export class Upload {
  files = 0;
  bytes = 0;
  current = "";
  stalled = false;

  /** `changed` is called as it goes on. */
  constructor(volume, folder, signal, changed) {
    Object.assign(this, { folder, signal, changed, url: `${root}/api/v1/volumes/${encodeURIComponent(volume)}` });
  }

  /** Those of the names that the folder has already. */
  async existing(names) {
    const found = new Set();
    if (names.length <= 20) {
      for (const name of names) if (await this.#stat(this.#placeOf(name))) found.add(name);
    } else {
      for (let after = ""; after !== null; ) {
        const page = await this.#call(`/files?limit=10000&path=${inQuery(this.folder)}&after=${inQuery(after)}`);
        for (const entry of page.entries) found.add(entry.name);
        after = page.next;
      }
    }
    return names.filter((name) => found.has(name));
  }

  /** Each item has a `path` from the folder, and a `file` unless it is a folder. */
  async put(items) {
    let [batch, size] = [[], 0];
    const flush = async () => {
      if (batch.length) await this.#call("/files", { json: { items: batch } });
      this.#advance(size, batch.filter((one) => one.kind === "file").length);
      [batch, size] = [[], 0];
    };
    for (const { path: inner, file } of items) {
      const path = this.#placeOf((this.current = inner));
      if (!file) batch.push({ path, kind: "folder" });
      else if (file.size > SMALL) await flush().then(() => this.#inPieces(path, file));
      else {
        const content = base64(await bytesOf(file));
        batch.push({ path, kind: "file", modified_ns: file.lastModified * 1e6, base64: content });
        size += file.size;
      }
      if (batch.length >= BATCH || size >= PIECE) await flush();
    }
    await flush();
  }

  async #inPieces(path, file) {
    const route = `/uploads/browser-${crc32(new TextEncoder().encode(path))}-${file.size}`;
    const begin = (afresh) =>
      this.#call(route, { method: "PUT", json: { path, size: file.size, version: `${file.lastModified}`, afresh } });
    try {
      const known = await begin(false);
      let [offset, sum] = [0, 0];
      for (; offset < known.received; offset = Math.min(offset + PIECE, known.received)) {
        this.signal.throwIfAborted();
        sum = crc32(await bytesOf(file, offset, Math.min(offset + PIECE, known.received)), sum);
      }
      if (sum !== known.crc32) [offset, sum] = await begin(true).then(() => [0, 0]);
      this.#advance(offset);
      while (offset < file.size) {
        const body = file.slice(offset, offset + PIECE); // the browser sends it from the disk
        const sending = this.#call(`${route}?offset=${offset}&crc32=${sum}`, { method: "PATCH", body }, file);
        const summing = bytesOf(file, offset, offset + PIECE).then((bytes) => crc32(bytes, sum));
        const [theirs, ours] = await Promise.all([sending, summing]);
        if (theirs.crc32 !== ours) throw new Error(`${file.name} is also being uploaded from elsewhere.`);
        [offset, sum] = [offset + body.size, ours];
        this.#advance(body.size);
      }
      await this.#finish(route, path, file, sum);
    } catch (error) {
      if (this.signal.aborted) await call(this.url + route, { method: "DELETE" }).catch(() => {});
      throw error;
    }
    this.#advance(0, 1);
  }

  async #finish(route, path, file, sum) {
    try {
      await this.#call(route, { json: { path, crc32: sum, modified_ns: file.lastModified * 1e6 } });
    } catch (error) {
      const there = error.status === 404 && (await this.#stat(path)); // a try whose answer was lost has done it
      if (there?.size !== file.size || Math.abs(there.modified_ns / 1e6 - file.lastModified) > 2000) throw error;
    }
  }

  #placeOf = (inner) => (this.folder ? `${this.folder}/${inner}` : inner);

  #stat = (path) => this.#call(`/stat?path=${inQuery(path)}`).catch(unlessMissing);

  #advance(bytes, files = 0) {
    this.bytes += bytes;
    this.files += files;
    this.changed();
  }

  /** Every call can be repeated, so a lost connection only makes it wait. */
  async #call(route, options, file) {
    for (let pause = 250; ; pause = Math.min(2 * pause, 4000)) {
      try {
        const answer = await (await call(this.url + route, { ...options, signal: this.signal })).json();
        this.stalled = false;
        return answer;
      } catch (error) {
        if (!PASSING.includes(error.status) && !(error instanceof TypeError)) throw error;
      }
      if (file) await bytesOf(file, 0, 1); // one that has changed fails as a lost connection does
      this.stalled = true;
      this.changed();
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
  }
}
