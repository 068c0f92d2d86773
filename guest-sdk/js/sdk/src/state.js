// What a plugin remembers, and cells as its keys and values.

/** @import * as sdk from "orefine-sdk" */
import { Lob } from "./lob.js";
import { Row } from "./rows.js";
import { Moment, NOT_IN_REDO, exactDecoder, fromHost, toBytes } from "./values.js";

/** @type {(parent: Uint8Array | string, child?: Uint8Array | string) => { parent: Uint8Array, child: Uint8Array }} */
const keyOf = (parent, child = "") => ({ parent: toBytes(parent), child: toBytes(child) });

/** @implements {sdk.StateMap} */
export class StateMap {
  #name;

  /**
   * @param {string} name
   * @param {number} [table]
   */
  constructor(name, table) {
    this.#name = table === undefined ? name : `${name}.${table}`;
  }

  /** @type {sdk.StateMap["get"]} */
  get(row, parent, { child } = {}) {
    const [value] = Row.originOf(row).changes.stateGet(this.#name, [keyOf(parent, child)]);
    return value && fromHost(value);
  }

  /** @type {sdk.StateMap["getMany"]} */
  getMany(row, parents) {
    const keys = parents.map((parent) => keyOf(parent));
    return Array.from(Row.originOf(row).changes.stateGet(this.#name, keys), (value) => value && fromHost(value));
  }

  /** @type {sdk.StateMap["children"]} */
  children(row, parent) {
    const entries = Row.originOf(row).changes.stateList(this.#name, toBytes(parent));
    return Array.from(entries, ({ child, value }) => ({ child: fromHost(child), value: fromHost(value) }));
  }

  /** @type {sdk.StateMap["put"]} */
  put(row, parent, value, { child } = {}) {
    const { changes, source } = Row.originOf(row);
    changes.statePut(source, this.#name, keyOf(parent, child), toBytes(value));
  }

  /** @type {sdk.StateMap["delete"]} */
  delete(row, parent, { child } = {}) {
    const { changes, source } = Row.originOf(row);
    changes.stateDelete(source, this.#name, keyOf(parent, child));
  }

  /** @type {sdk.StateMap["clear"]} */
  clear(row) {
    const { changes, source } = Row.originOf(row);
    changes.stateClear(source, this.#name);
  }
}

/** @type {typeof sdk.pack} */
export const pack = (cells) => toBytes(JSON.stringify(cells.map(tagged)));

/**
 * Stored state has this form, so it never changes.
 * @param {unknown} cell
 * @returns {unknown}
 */
function tagged(cell) {
  if (cell === null || typeof cell === "string" || typeof cell === "boolean") return cell;
  if (cell === NOT_IN_REDO) return ["not in redo"];
  if (typeof cell === "bigint") return ["bigint", String(cell)];
  if (typeof cell === "number") return ["number", Object.is(cell, -0) ? "-0" : String(cell)];
  if (cell instanceof Moment) return ["time", cell.seconds, cell.nanos, cell.offset];
  if (cell instanceof Lob) return tagged(cell.readBytes());
  if (!(cell instanceof Uint8Array)) throw new TypeError(`a cell cannot be this ${typeof cell}`);
  return ["bytes", Array.from(cell, (byte) => byte.toString(16).padStart(2, "0")).join("")];
}

/** @type {Record<string, (...parts: never[]) => unknown>} */
const READERS = {
  "not in redo": () => NOT_IN_REDO,
  bigint: BigInt,
  number: Number,
  time: (seconds, nanos, offset) => new Moment(seconds, nanos, offset),
  bytes: (/** @type {string} */ hex) => Uint8Array.from(hex.match(/../g) ?? [], (byte) => parseInt(byte, 16)),
};

/** @type {typeof sdk.unpack} */
export function unpack(packed) {
  /** @type {(string | boolean | null | [string, ...never[]])[]} */
  const cells = JSON.parse(exactDecoder().decode(packed));
  return cells.map((cell) => {
    if (!Array.isArray(cell)) return cell;
    const [kind, ...parts] = cell;
    return READERS[kind](...parts);
  });
}
