// LOB plugins: one large value to a call.

/** @import * as sdk from "orefine-sdk" */
/** @import * as schema from "orefine:plugin/schema@1.0.0" */
/** @import * as host from "orefine:plugin/lob-host@1.0.0" */
import { decode, encode, toStored } from "./cells.js";
import { TEXT, toVariant } from "./data-types.js";
import { Lob } from "./lob.js";
import { Table } from "./table.js";
import { NOT_IN_REDO } from "./values.js";

/** @implements {sdk.LobPlan} */
export class LobPlan extends Table {
  #plan;

  /**
   * @param {schema.Table} table
   * @param {host.LobPlan} plan
   */
  constructor(table, plan) {
    super(table);
    this.#plan = plan;
  }

  /** @type {sdk.LobPlan["remove"]} */
  remove(column) {
    this.#plan.remove(this.find(column).index);
  }

  /** @type {sdk.LobPlan["rewrite"]} */
  rewrite(column, type) {
    this.#plan.rewrite(this.find(column).index, toVariant(type));
  }

  /** @type {sdk.LobPlan["addField"]} */
  addField(column, name, type, { nullable = true } = {}) {
    const found = this.find(column);
    return { column: found, index: this.#plan.addField(found.index, name, toVariant(type), nullable), name, type };
  }

  /** @type {sdk.LobPlan["converts"]} */
  converts(column) {
    this.#plan.converts(this.find(column).index);
  }

  /** @type {sdk.LobPlan["read"]} */
  read(column, expected) {
    const found = this.find(column, expected);
    this.#plan.read(found.index);
    return found;
  }

  /** @type {sdk.LobPlan["readText"]} */
  readText(column) {
    return this.read(column, TEXT);
  }
}

/** @implements {sdk.LobValue} */
export class LobValue {
  #value;

  /**
   * @param {sdk.Column} column
   * @param {host.LobValue} value
   */
  constructor(column, value) {
    this.#value = value;
    this.column = column;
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
    return cell === NOT_IN_REDO ? null : cell;
  }

  /** @type {sdk.LobValue["set"]} */
  set(field, value) {
    if (field.column.index !== this.column.index) {
      throw new Error(`${field.name} is a field of ${field.column.name}, and this is ${this.column.name}`);
    }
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
