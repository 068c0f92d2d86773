/** @import * as sdk from "orefine-sdk" */

export const NOT_IN_REDO = /** @type {typeof sdk.NOT_IN_REDO} */ (/** @type {unknown} */ (Symbol("not in redo")));

/**
 * @template T
 * @param {sdk.Cell<T>} cell
 * @returns {cell is T}
 */
export const isValue = (cell) => cell !== null && cell !== NOT_IN_REDO;

export class Failure extends Error {}

export class TryLater extends Error {}

/** @implements {sdk.Moment} */
export class Moment {
  /** @param {number} seconds */
  constructor(seconds, nanos = 0, offset = 0) {
    if (
      ![seconds, nanos, offset].every(Number.isSafeInteger) ||
      nanos < 0 ||
      nanos >= 1e9 ||
      Math.abs(offset) > 86400
    ) {
      throw new RangeError("a Moment takes whole numbers, with nanos below a second and an offset within a day");
    }
    this.seconds = seconds;
    this.nanos = nanos;
    this.offset = offset;
  }

  /** @param {Date} date */
  static fromDate(date) {
    const seconds = Math.floor(date.getTime() / 1000);
    return new Moment(seconds, (date.getTime() - seconds * 1000) * 1e6);
  }

  toDate() {
    return new Date(this.seconds * 1000 + Math.floor(this.nanos / 1e6));
  }
}

/**
 * The bindings run in another realm, whose arrays fail `instanceof` here and in the author's libraries.
 * @param {Uint8Array} bytes
 */
export const fromHost = (bytes) => new Uint8Array(bytes);

const encoder = new TextEncoder();

/**
 * The encoder would silently replace half of a surrogate pair, which `slice` can leave.
 * @param {string} text
 */
export function wellFormed(text) {
  if (!text.isWellFormed()) throw new RangeError("the text holds half of a surrogate pair");
  return text;
}

/** @param {Uint8Array | string} content */
export function toBytes(content) {
  if (content instanceof Uint8Array) return content;
  if (typeof content !== "string") throw new TypeError("expected a string or a Uint8Array");
  return encoder.encode(wellFormed(content));
}

/** Alters nothing: it keeps a byte order mark, and throws on bytes that are not UTF-8. */
export const exactDecoder = () => new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** @param {Uint8Array[]} parts */
export function concatenate(parts) {
  const offsets = new Uint32Array(parts.length + 1);
  const bytes = new Uint8Array(parts.reduce((size, part) => size + part.length, 0));
  parts.forEach((part, index) => {
    bytes.set(part, offsets[index]);
    offsets[index + 1] = offsets[index] + part.length;
  });
  return { offsets, bytes };
}

/**
 * A promise, or a `false` meant to drop the row, would otherwise let the row through.
 * @param {unknown} result
 */
export function returnsNothing(result) {
  if (result !== undefined) {
    const kind = result instanceof Promise ? "a promise" : `a ${typeof result}`;
    throw new Failure(`a transform returned ${kind}; it must not be async, and returns nothing`);
  }
}
