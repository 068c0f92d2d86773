/** @import * as sdk from "orefine-sdk" */
/** @import * as schema from "orefine:plugin/schema@1.1.0" */
/** @import { FlowTarget, RowPlan } from "orefine:plugin/row-host@1.1.0" */
import { toVariant } from "./data-types.js";
import { Output } from "./outputs.js";
import { Table } from "./table.js";

/** @implements {sdk.Plan} */
export class Plan extends Table {
  #plan;
  /** @type {Map<number, sdk.Column>} */
  inputs = new Map();
  /** @type {Map<number, sdk.Column>} */
  outputs = new Map();

  /**
   * @param {schema.Table} table
   * @param {RowPlan} plan
   */
  constructor(table, plan) {
    super(table);
    this.#plan = plan;
  }

  skip() {
    this.#plan.skip();
  }

  /** @type {sdk.Plan["read"]} */
  read(column, expected) {
    const found = this.resolve(column, expected);
    this.#plan.read(found.index);
    this.inputs.set(found.index, found);
    for (const field of this.columns) if (field.parent === found.index) this.read(field);
    return found;
  }

  /** @type {sdk.Plan["rewrite"]} */
  rewrite(column, expected, { nullable = false } = {}) {
    const old = this.read(column, expected);
    this.#plan.replace(old.index, undefined, nullable || old.nullable);
    return this.#writes({ ...old, nullable: nullable || old.nullable });
  }

  /** @type {sdk.Plan["replace"]} */
  replace(column, type, { nullable = false } = {}) {
    const old = this.read(column);
    this.#plan.replace(old.index, toVariant(type), nullable || old.nullable);
    return this.#writes({ ...old, type, nullable: nullable || old.nullable });
  }

  /** @type {sdk.Plan["converts"]} */
  converts(column) {
    this.#plan.converts(this.resolve(column).index);
  }

  /** @type {sdk.Plan["keepsDistinct"]} */
  keepsDistinct(column) {
    this.#plan.keepsDistinct(this.resolve(column).index);
  }

  /** @type {sdk.Plan["add"]} */
  add(name, type, { nullable = true, parent } = {}) {
    const index = this.#plan.add(name, toVariant(type), nullable, parent?.index);
    return this.#writes({ index, name, type, nullable, declaredType: "", parent: parent?.index });
  }

  /** @type {sdk.Plan["rename"]} */
  rename(column, name) {
    this.#plan.rename(this.resolve(column).index, name);
  }

  /** @type {sdk.Plan["remove"]} */
  remove(column) {
    this.#plan.remove(this.resolve(column).index);
  }

  /** @type {sdk.Plan["setKey"]} */
  setKey(columns) {
    this.#plan.setKey(Uint32Array.from(columns, (column) => this.resolve(column).index));
  }

  /** @type {sdk.Plan["addHeader"]} */
  addHeader(name) {
    return { index: this.#plan.addHeader(name) };
  }

  routes() {
    this.#plan.routes();
  }

  remember() {
    this.#plan.remember();
  }

  /** @type {sdk.Plan["addOutput"]} */
  addOutput(name) {
    return new Output(this.#plan, name);
  }

  /** @type {sdk.Plan["flow"]} */
  flow(target, sources, form = "other") {
    const indexes = Uint32Array.from(sources, (column) => column.index);
    this.#plan.flow(
      flowTarget(target),
      indexes,
      typeof form === "string" ? { tag: form } : { tag: "part", val: form.part },
    );
  }

  /**
   * @template T
   * @param {sdk.Column<T>} column
   */
  #writes(column) {
    this.outputs.set(column.index, column);
    return column;
  }
}

/** @type {(target: Parameters<sdk.Plan["flow"]>[0]) => FlowTarget} */
function flowTarget(target) {
  if (typeof target === "string") return { tag: target };
  if ("output" in target) return { tag: "output-column", val: [target.output, target.index] };
  return { tag: "type" in target ? "column" : "header", val: target.index };
}
