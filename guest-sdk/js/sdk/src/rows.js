// Changes as rows. They cross the boundary as columns, which an author never sees.

/** @import * as sdk from "orefine-sdk" */
/** @import { Changes } from "orefine:plugin/row-host@1.1.0" */
/** @import { Stored } from "./cells.js" */
/** @import { Plan } from "./plan.js" */
import { decode, encode, toStored } from "./cells.js";
import { Lob } from "./lob.js";
import { Emitted } from "./outputs.js";
import { Failure, Moment, isValue, toBytes } from "./values.js";

const WITH_BEFORE = new Set(["update", "delete"]);
const WITH_AFTER = new Set(["insert", "update", "read"]);

/** @implements {sdk.Image} */
class Image {
  #batch;

  /**
   * @param {Batch} batch
   * @param {number} origin The image that came in, of which this may be a copy.
   */
  constructor(batch, origin) {
    this.#batch = batch;
    this.origin = origin;
    this.index = batch.images.push(this) - 1;
    this.isDiscarded = false;
  }

  /**
   * @template T
   * @param {sdk.Column<T>} column
   */
  cell(column) {
    return /** @type {sdk.Cell<T>} */ (this.#batch.input(column)[this.origin]);
  }

  /** @type {sdk.Image["get"]} */
  get(column) {
    const cell = this.cell(column);
    return isValue(cell) ? cell : null;
  }

  /** @type {sdk.Image["set"]} */
  set(column, cell) {
    const output = this.#batch.outputs.get(column.index);
    if (!output) throw new Error(`the plan does not write ${column.name}; use its \`rewrite\`, \`replace\` or \`add\``);
    output.cells[this.index] = toStored(output.column, cell);
  }
}

/** @implements {sdk.Row} */
export class Row {
  #batch;
  #index;
  #source;

  /**
   * @param {Batch} batch
   * @param {number} index
   * @param {number} source The change that came in, from which this may have been added.
   * @param {sdk.Operation} operation
   * @param {Image | undefined} before
   * @param {Image | undefined} after
   */
  constructor(batch, index, source, operation, before, after) {
    this.#batch = batch;
    this.#index = index;
    this.#source = source;
    this.operation = operation;
    this.before = before;
    this.after = after;
    this.images = before ? (after ? [before, after] : [before]) : after ? [after] : [];
  }

  /**
   * The call, and the number in it of the change that came in.
   * @param {sdk.Row} row
   */
  static originOf(row) {
    if (!(#batch in row)) throw new TypeError("the state is reached through a row");
    return { changes: row.#batch.changes, source: row.#source };
  }

  get scn() {
    return this.#batch.scns()[this.#source];
  }

  get commitScn() {
    return this.#batch.commitScns()[this.#source];
  }

  get time() {
    return Moment.fromDate(new Date(Number(this.#batch.times()[this.#source])));
  }

  get commitTime() {
    return Moment.fromDate(new Date(Number(this.#batch.commitTimes()[this.#source])));
  }

  get transaction() {
    return this.#batch.transactions()[this.#source];
  }

  get user() {
    return this.#batch.users()[this.#source];
  }

  get hasUnknownWrite() {
    return this.#batch.unknownWrites()[this.#source];
  }

  needValues() {
    this.#batch.changes.needValues(this.#source);
  }

  /** @type {sdk.Row["emit"]} */
  emit(output, operation, { before, after }) {
    if (WITH_BEFORE.has(operation) !== Boolean(before) || WITH_AFTER.has(operation) !== Boolean(after)) {
      throw new TypeError(`\`before\` and \`after\` must be the images that ${operation} has`);
    }
    const emitted = this.#batch.emitted.get(output) ?? new Emitted(output);
    this.#batch.emitted.set(output, emitted);
    emitted.add(
      this.#source,
      operation,
      [before, after].filter((image) => image !== undefined),
    );
  }

  /** @type {sdk.Row["map"]} */
  map(column, change) {
    this.derive(column, column, change);
  }

  /** @type {sdk.Row["derive"]} */
  derive(source, target, change) {
    for (let at = 0, { images } = this; at < images.length; at++) {
      const cell = images[at].cell(source);
      images[at].set(target, isValue(cell) ? change(cell) : cell);
    }
  }

  /** @type {sdk.Row["fill"]} */
  fill(column, cell) {
    for (const image of this.images) image.set(column, cell);
  }

  discard() {
    this.#batch.discarded.add(this.#index);
    for (const image of this.images) image.isDiscarded = true;
  }

  /** @type {sdk.Row["setOperation"]} */
  setOperation(operation) {
    this.#batch.changes.setOperation(this.#index, operation);
  }

  /** @type {sdk.Row["route"]} */
  route(topic) {
    this.routeBetween(topic, topic);
  }

  /** @type {sdk.Row["routeBetween"]} */
  routeBetween(before, after) {
    this.#batch.changes.route(this.#index, before, after);
  }

  /** @type {sdk.Row["setHeader"]} */
  setHeader(header, value) {
    this.#batch.changes.setHeader(this.#index, header.index, toBytes(value));
  }

  /** @type {sdk.Row["addChange"]} */
  addChange(operation) {
    const origins = [
      WITH_BEFORE.has(operation) ? (this.before ?? this.after)?.origin : undefined,
      WITH_AFTER.has(operation) ? (this.after ?? this.before)?.origin : undefined,
    ];
    const index = this.#batch.changes.addChange(this.#source, operation, origins[0], origins[1]);
    const [before, after] = origins.map((origin) => (origin === undefined ? origin : new Image(this.#batch, origin)));
    return new Row(this.#batch, index, this.#source, operation, before, after);
  }
}

/**
 * @template T
 * @param {() => T} fetch
 */
function once(fetch) {
  /** @type {T | undefined} */
  let fetched;
  return () => (fetched ??= fetch());
}

/** Fetches each list from the host when it is first needed, and sends written columns back whole. */
export class Batch {
  #plan;
  /** @type {Map<number, unknown[]>} */
  #inputs = new Map();
  /** @type {Map<number, { column: sdk.Column, cells: (Stored | undefined)[] }>} */
  outputs = new Map();
  /** @type {Image[]} */
  images = [];
  /** @type {Set<number>} */
  discarded = new Set();
  /** @type {Map<sdk.Output, Emitted>} */
  emitted = new Map();

  /**
   * @param {Plan} plan
   * @param {Changes} changes
   */
  constructor(plan, changes) {
    this.#plan = plan;
    this.changes = changes;
    this.scns = once(() => changes.scns());
    this.commitScns = once(() => changes.commitScns());
    this.times = once(() => changes.times());
    this.commitTimes = once(() => changes.commitTimes());
    this.transactions = once(() => changes.transactions());
    this.users = once(() => changes.users());
    this.unknownWrites = once(() => changes.unknownWrites());
    for (const [index, column] of plan.outputs) this.outputs.set(index, { column, cells: [] });
  }

  rows() {
    const operations = this.changes.operations();
    const rows = [];
    for (let index = 0; index < operations.length; index++) {
      const operation = operations[index];
      const before = WITH_BEFORE.has(operation) ? new Image(this, this.images.length) : undefined;
      const after = WITH_AFTER.has(operation) ? new Image(this, this.images.length) : undefined;
      rows[index] = new Row(this, index, index, operation, before, after);
    }
    return rows;
  }

  /** @param {sdk.Column} column */
  input({ index, name }) {
    let cells = this.#inputs.get(index);
    if (!cells) {
      const column = this.#plan.inputs.get(index);
      if (!column) throw new Error(`the plan does not read ${name}; use its \`read\``);
      cells = decode(column.type.kind, this.changes.cells(index), (image) => {
        const handle = this.changes.lob(index, image);
        return handle ? new Lob(handle) : null;
      });
      this.#inputs.set(index, cells);
    }
    return cells;
  }

  finish() {
    for (const { column, cells: written } of this.outputs.values()) {
      for (let index = 0, { images } = this; index < images.length; index++) {
        if (written[index] === undefined) written[index] = this.#unwritten(column, images[index]);
      }
      const cells = /** @type {Stored[]} */ (written);
      this.changes.setCells(column.index, encode(column.type.kind, cells));
      if (!column.type.isLob) continue;
      cells.forEach((cell, image) => {
        if (cell instanceof Lob) this.changes.setLob(column.index, image, cell.handle);
      });
    }
    for (const emitted of this.emitted.values()) emitted.send(this.changes);
    if (this.discarded.size > 0) this.changes.discard(Uint32Array.from(this.discarded).sort());
  }

  /**
   * To pass a value on could leak it, and to make it NULL would lose it.
   * @param {sdk.Column} column
   * @param {Image} image
   * @returns {Stored}
   */
  #unwritten(column, image) {
    const cell = image.isDiscarded || !this.#plan.inputs.has(column.index) ? null : image.cell(column);
    if (!isValue(cell)) return /** @type {Stored} */ (cell);
    throw new Failure(`the plan rewrites ${column.name}, but an image was not written; \`Row.map\` writes them all`);
  }
}
