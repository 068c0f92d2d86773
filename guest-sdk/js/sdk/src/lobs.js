// LOB plugins: one large value to a call.

/** @import * as sdk from "orefine-sdk" */
/** @import { Table } from "./table.js" */
/** @import * as host from "orefine:plugin/lob-host@1.1.0" */
import { decode, encode, toStored } from "./cells.js";
import { toVariant } from "./data-types.js";
import { Lob } from "./lob.js";
import { isValue } from "./values.js";

/** @implements {sdk.LobPlan} */
export class LobPlan {
  #plan;

  /**
   * @param {Table} table
   * @param {sdk.Column} column
   * @param {host.LobPlan} plan
   */
  constructor(table, column, plan) {
    this.table = table;
    this.column = column;
    this.#plan = plan;
  }

  remove() {
    this.#plan.remove(this.column.index);
  }

  /** @type {sdk.LobPlan["rewrite"]} */
  rewrite(type) {
    this.#plan.rewrite(this.column.index, toVariant(type));
  }

  /** @type {sdk.LobPlan["field"]} */
  field(name, type, { nullable = true } = {}) {
    return { index: this.#plan.addField(this.column.index, name, toVariant(type), nullable), name, type };
  }

  converts() {
    this.#plan.converts(this.column.index);
  }

  /** @type {sdk.LobPlan["read"]} */
  read(column, expected) {
    const found = this.table.resolve(column, expected);
    this.#plan.read(found.index);
    return found;
  }
}

/** @implements {sdk.LobValue} */
export class LobValue {
  #value;

  /** @param {host.LobValue} value */
  constructor(value) {
    this.#value = value;
    this.content = new Lob(value.content());
  }

  get operation() {
    return this.#value.operation();
  }

  get isBefore() {
    return this.#value.isBefore();
  }

  get scn() {
    return this.#value.scn();
  }

  get commitScn() {
    return this.#value.commitScn();
  }

  /**
   * @template T
   * @param {sdk.Column<T>} column
   */
  cell(column) {
    const [cell] = decode(column.type.kind, this.#value.cell(column.index), () => {
      throw new TypeError(`${column.name} is a LOB, and a call reads only its own; use a row plugin`);
    });
    return /** @type {sdk.Cell<T>} */ (cell);
  }

  /** @type {sdk.LobValue["get"]} */
  get(column) {
    const cell = this.cell(column);
    return isValue(cell) ? cell : null;
  }

  /** @type {sdk.LobValue["set"]} */
  set(field, value) {
    const cell = toStored(field, value);
    if (cell instanceof Lob) this.#value.setFieldLob(field.index, cell.handle);
    else this.#value.setField(field.index, encode(field.type.kind, [cell]));
  }

  /** @type {sdk.LobValue["setLob"]} */
  setLob(content) {
    this.#value.setLob(Lob.of(content).handle);
  }

  keep() {
    this.#value.keep();
  }

  setNull() {
    this.#value.setNull();
  }
}
