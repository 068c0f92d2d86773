/** @import * as sdk from "orefine-sdk" */
/** @import * as schema from "orefine:plugin/schema@1.1.0" */
import { DataType } from "./data-types.js";
import { Failure } from "./values.js";

/** @type {(columns: schema.Column[]) => sdk.Column[]} */
const columnsOf = (columns) =>
  Array.from(columns, ({ name, dataType, nullable, declaredType, parent }, index) => {
    return { index, name, type: new DataType(dataType), nullable, declaredType, parent };
  });

/** @implements {sdk.Table} */
export class Table {
  #table;

  /** @param {schema.Table} table */
  constructor(table) {
    this.#table = table;
    const { container, owner, name } = table.name();
    this.container = container;
    this.owner = owner;
    this.name = name;
    this.columns = columnsOf(table.columns());
    this.key = Array.from(table.key(), (index) => this.columns[index]);
  }

  get identity() {
    return this.#table.identity();
  }

  /** @type {sdk.Table["columnIdentity"]} */
  columnIdentity(column) {
    return this.#table.columnIdentities()[this.resolve(column).index];
  }

  get isListed() {
    return this.#table.isListed();
  }

  get isWatched() {
    return this.#table.isWatched();
  }

  get watched() {
    return Array.from(this.#table.watched(), (table) => {
      const [{ container, owner, name }, columns] = [table.name, columnsOf(table.columns)];
      const [key, columnIdentities] = [Array.from(table.key, (index) => columns[index]), [...table.columnIdentities]];
      return { identity: table.identity, container, owner, name, columns, columnIdentities, key };
    });
  }

  /** @param {string} pattern */
  select(pattern) {
    return Array.from(this.#table.select(pattern), (index) => this.columns[index]);
  }

  /** @param {string} name */
  find(name) {
    const found = this.select(name);
    if (found.length !== 1)
      throw new Failure(`\`${name}\` must name one column of ${this.name}, and names ${found.length}`);
    return found[0];
  }

  /**
   * @template T
   * @param {sdk.Column | string} column
   * @param {sdk.DataType<T>} [expected]
   */
  resolve(column, expected) {
    const found = typeof column === "string" ? this.find(column) : column;
    if (expected && found.type.kind !== expected.kind) {
      throw new Failure(`${found.name} is ${found.declaredType}, and the plugin needs ${expected.kind}`);
    }
    return /** @type {sdk.Column<T>} */ (found);
  }
}
