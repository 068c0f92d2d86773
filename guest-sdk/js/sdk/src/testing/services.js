// The functions of the contract's interfaces, with the signatures of the generated bindings.

/** @import { Server } from "./index.js" */
import { createHash } from "node:crypto";

import { concatenate, toBytes } from "../values.js";

/** @type {{ server?: Server, panic?: string, stored: Map<string, Uint8Array> }} */
export const outside = { stored: new Map() };

export class Handle {
  [Symbol.dispose]() {}
}

/** A LOB, and a writer of one. */
export class LobWriter extends Handle {
  /** @param {Uint8Array | string} value */
  constructor(value = "") {
    super();
    this.bytes = toBytes(value);
  }

  size() {
    return BigInt(this.bytes.length);
  }

  /** @type {(offset: bigint, length: number) => Uint8Array} */
  read(offset, length) {
    return this.bytes.slice(Number(offset), Number(offset) + length);
  }

  sha256() {
    return createHash("sha256").update(this.bytes).digest();
  }

  /** @param {Uint8Array} bytes */
  write(bytes) {
    this.bytes = concatenate([this.bytes, bytes]).bytes;
  }

  finish() {
    return this;
  }
}

/** @type {(level: string, message: string) => void} */
export const log = (level, message) => console.error(`${level}: ${message}`);

/** @param {string} message */
export function reportPanic(message) {
  outside.panic = message;
}

/** @type {(name: string, lob: LobWriter) => string} */
export function put(name, lob) {
  outside.stored.set(name, lob.bytes);
  return `store://${name}`;
}

/** @param {{ method: string, url: string, body: Uint8Array }} request */
export function send({ method, url, body }) {
  if (!outside.server) throw new Error("the plugin sends a request; answer it with `serve`");
  const response = outside.server({ method, url, body: new TextDecoder().decode(body) });
  return { status: response.status, headers: [], body: toBytes(response.body ?? "") };
}
