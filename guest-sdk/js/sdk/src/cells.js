// Between the contract's flat lists and JavaScript's values.

/** @import * as wit from "orefine:plugin/types@1.1.0" */
import { Lob } from "./lob.js";
import { Moment, NOT_IN_REDO, concatenate, exactDecoder, fromHost, isValue, toBytes, wellFormed } from "./values.js";

const [VALUE, NULL, ABSENT] = [0, 1, 2];
const TIMES = ["date", "timestamp", "timestamp-tz", "timestamp-ltz", "interval-day-second"];
const FLOATS = ["binary-float", "binary-double"];
const INTEGERS = ["int32", "int64", "interval-year-month"];
const NO_BYTES = new Uint8Array();
const decoder = exactDecoder();

/** @typedef {null | typeof NOT_IN_REDO | string | Uint8Array | bigint | number | Moment | Lob | true} Stored */

/**
 * @param {string} kind
 * @param {wit.Cells} cells
 * @param {(image: number) => Lob | null} lobAt
 * @returns {unknown[]}
 */
export function decode(kind, { states, values }, lobAt) {
  const valueAt = readerOf(kind, values, lobAt);
  const cells = [];
  // The engine only interprets, so the loops over all cells are plain ones, with no iterator and no callback.
  for (let image = 0, count = states.length; image < count; image++) {
    const state = states[image];
    cells[image] = state === VALUE ? valueAt(image) : state === NULL ? null : NOT_IN_REDO;
  }
  return cells;
}

/**
 * @param {string} kind
 * @param {wit.Values} values
 * @param {(image: number) => Lob | null} lobAt
 * @returns {(image: number) => unknown}
 */
function readerOf(kind, values, lobAt) {
  switch (values.tag) {
    case "heap": {
      const { bytes, offsets } = values.val;
      if (kind === "raw") return (image) => fromHost(bytes.subarray(offsets[image], offsets[image + 1]));
      const text = decoder.decode(bytes);
      // In ASCII, the offsets of bytes are those of characters too, which saves decoding each cell.
      if (text.length === bytes.length) return (image) => text.substring(offsets[image], offsets[image + 1]);
      return (image) => decoder.decode(bytes.subarray(offsets[image], offsets[image + 1]));
    }
    case "ints":
      return (image) =>
        kind === "int64" ? values.val[image] : (kind === "boolean" ? Boolean : Number)(values.val[image]);
    case "floats":
      return (image) => values.val[image];
    case "times":
      return (image) =>
        new Moment(Number(values.val.seconds[image]), values.val.nanos[image], values.val.offsets[image]);
    case "lobs":
      return lobAt;
    case "nested":
      return () => true;
  }
}

/**
 * Checks a cell where the author writes it, so that an error points there, and converts it for `encode`.
 * @param {{ name: string, type: { kind: string } }} target
 * @param {unknown} cell
 * @returns {Stored}
 */
export function toStored({ name, type: { kind } }, cell) {
  if (kind === "text" && typeof cell === "string") return wellFormed(cell);
  if (!isValue(cell)) return /** @type {Stored} */ (cell);
  const stored = convert(kind, cell);
  if (stored === undefined) throw new TypeError(`${name} is ${kind}, and cannot hold this ${typeof cell}`);
  return stored;
}

/**
 * @param {string} kind
 * @param {unknown} value
 * @returns {Stored | undefined}
 */
function convert(kind, value) {
  if (TIMES.includes(kind)) return value instanceof Moment ? value : undefined;
  if (FLOATS.includes(kind)) return typeof value === "number" ? value : undefined;
  if (INTEGERS.includes(kind)) {
    if (Number.isSafeInteger(value)) return BigInt(Number(value));
    return typeof value === "bigint" && BigInt.asIntN(64, value) === value ? value : undefined;
  }
  if (value instanceof Lob) return ["blob", "clob", "xml"].includes(kind) ? value : undefined;
  switch (kind) {
    case "number":
      return ["string", "number", "bigint"].includes(typeof value) ? plainDecimal(String(value)) : undefined;
    case "boolean":
      return typeof value === "boolean" ? BigInt(value) : undefined;
    case "nested":
      return value === true || undefined;
    case "raw":
    case "blob":
      // The author may fill the same buffer again for the next row.
      return value instanceof Uint8Array ? value.slice() : undefined;
    default:
      return typeof value === "string" ? wellFormed(value) : undefined;
  }
}

/**
 * The contract's form of a number: no exponent, no `+`, no `-0` and no needless zero.
 * @param {string} text
 */
function plainDecimal(text) {
  const parts = /^([+-]?)(?=\.?\d)(\d*)\.?(\d*)(?:e([+-]?\d{1,3}))?$/i.exec(text);
  if (!parts) return undefined;
  const [, sign, whole, fraction, exponent = "0"] = parts;
  const point = whole.length + Number(exponent);
  const digits = "0".repeat(Math.max(0, -point)) + (whole + fraction).padEnd(point, "0");
  const before = digits.slice(0, Math.max(0, point)).replace(/^0+/, "") || "0";
  const after = digits.slice(Math.max(0, point)).replace(/0+$/, "");
  const size = after ? `${before}.${after}` : before;
  return sign === "-" && size !== "0" ? `-${size}` : size;
}

/**
 * A `Lob` is left empty here: the caller sets it by its handle.
 * @param {string} kind
 * @param {Stored[]} cells
 * @returns {wit.Cells}
 */
export function encode(kind, cells) {
  const states = new Uint8Array(cells.length).fill(VALUE);
  for (let image = 0, count = cells.length; image < count; image++) {
    if (cells[image] === null) states[image] = NULL;
    else if (cells[image] === NOT_IN_REDO) states[image] = ABSENT;
  }
  return { states, values: encodeValues(kind, cells) };
}

/**
 * @param {string} kind
 * @param {Stored[]} cells
 * @returns {wit.Values}
 */
function encodeValues(kind, cells) {
  if (kind === "nested") return { tag: "nested" };
  if (TIMES.includes(kind)) {
    const moments = cells.map((cell) => (cell instanceof Moment ? cell : new Moment(0)));
    const seconds = BigInt64Array.from(moments, (moment) => BigInt(moment.seconds));
    const nanos = Uint32Array.from(moments, (moment) => moment.nanos);
    const offsets = Int32Array.from(moments, (moment) => (kind === "timestamp-tz" ? moment.offset : 0));
    return { tag: "times", val: { seconds, nanos, offsets } };
  }
  if (FLOATS.includes(kind)) {
    return { tag: "floats", val: Float64Array.from(cells, (cell) => (typeof cell === "number" ? cell : 0)) };
  }
  if (INTEGERS.includes(kind) || kind === "boolean") {
    return { tag: "ints", val: BigInt64Array.from(cells, (cell) => (typeof cell === "bigint" ? cell : 0n)) };
  }
  if (kind !== "raw" && kind !== "blob") return { tag: "heap", val: joinTexts(cells) };
  return { tag: "heap", val: concatenate(cells.map((cell) => (cell instanceof Uint8Array ? cell : NO_BYTES))) };
}

/**
 * Encodes a column's text in one call, which costs little more than a call for one cell.
 * @param {Stored[]} cells
 */
function joinTexts(cells) {
  const texts = [];
  const offsets = new Uint32Array(cells.length + 1);
  for (let image = 0, count = cells.length, end = 0; image < count; image++) {
    const cell = cells[image];
    const text = typeof cell === "string" ? cell : "";
    texts[image] = text;
    offsets[image + 1] = end += text.length;
  }
  const bytes = toBytes(texts.join(""));
  // Beyond ASCII a character takes several bytes, and the offsets are wrong.
  return bytes.length === offsets[cells.length] ? { offsets, bytes } : concatenate(texts.map(toBytes));
}
