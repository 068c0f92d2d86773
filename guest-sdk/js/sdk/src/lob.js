/** @import * as sdk from "orefine-sdk" */
import * as content from "orefine:plugin/content@1.1.0";

import { held } from "./handles.js";
import { exactDecoder, fromHost, toBytes } from "./values.js";

const CHUNK = 256 * 1024;

/** @implements {sdk.Lob} */
export class Lob {
  /** @param {content.Lob} handle */
  constructor(handle) {
    this.handle = held(handle);
  }

  /** @param {sdk.Lob | Uint8Array | string} value */
  static of(value) {
    if (value instanceof Lob) return value;
    const writer = new LobWriter();
    writer.write(/** @type {Uint8Array | string} */ (value));
    return writer.finish();
  }

  get size() {
    return Number(this.handle.size());
  }

  sha256() {
    return fromHost(this.handle.sha256());
  }

  /** @type {sdk.Lob["read"]} */
  read(offset, length) {
    if (!(offset >= 0 && length >= 0)) throw new RangeError("an offset and a length cannot be negative");
    const bytes = new Uint8Array(Math.max(0, Math.min(length, this.size - offset)));
    for (let done = 0; done < bytes.length;) {
      const chunk = this.handle.read(BigInt(offset + done), Math.min(bytes.length - done, CHUNK));
      bytes.set(chunk, done);
      done += chunk.length;
    }
    return bytes;
  }

  *chunks() {
    for (let offset = 0, size = this.size; offset < size;) {
      const chunk = this.handle.read(BigInt(offset), CHUNK);
      offset += chunk.length;
      yield fromHost(chunk);
    }
  }

  *textChunks() {
    const decoder = exactDecoder();
    for (const chunk of this.chunks()) yield decoder.decode(chunk, { stream: true });
    // This throws if the content ends inside a character.
    decoder.decode();
  }

  readBytes() {
    return this.read(0, this.size);
  }

  readText() {
    return exactDecoder().decode(this.readBytes());
  }
}

/** @implements {sdk.LobWriter} */
export class LobWriter {
  #handle = held(new content.LobWriter());

  /** @param {Uint8Array | string} value */
  write(value) {
    const bytes = toBytes(value);
    for (let start = 0; start < bytes.length; start += CHUNK) this.#handle.write(bytes.subarray(start, start + CHUNK));
  }

  finish() {
    return new Lob(this.#handle.finish());
  }
}
