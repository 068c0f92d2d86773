/** @import * as sdk from "orefine-sdk" */
/** @import * as schema from "orefine:plugin/schema@1.0.0" */
import { DataType } from "./data-types.js";
import { Failure } from "./values.js";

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
    /** @type {sdk.Column[]} */
    this.columns = table.columns().map(({ name, dataType, nullable, declaredType, parent }, index) => {
      return { index, name, type: new DataType(dataType), nullable, declaredType, parent };
    });
    this.key = Array.from(table.key(), (index) => this.columns[index]);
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
