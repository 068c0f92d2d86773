// The further tables that a plan declares, and their changes.

/** @import * as sdk from "orefine-sdk" */
/** @import { Changes, RowPlan } from "orefine:plugin/row-host@1.1.0" */
/** @import { Stored } from "./cells.js" */
import { encode, toStored } from "./cells.js";
import { toVariant } from "./data-types.js";
import { Lob } from "./lob.js";

/** @implements {sdk.Output} */
export class Output {
  #plan;
  /** @type {number[]} */
  #key = [];
  /** @type {sdk.OutputField[]} */
  fields = [];

  /**
   * @param {RowPlan} plan
   * @param {string} name
   */
  constructor(plan, name) {
    this.#plan = plan;
    this.index = plan.addOutput(name);
  }

  /** @type {sdk.Output["add"]} */
  add(name, type, { nullable = true } = {}) {
    const index = this.#plan.addOutputColumn(this.index, name, toVariant(type), nullable);
    const field = { output: this.index, index, name, type };
    this.fields.push(field);
    return field;
  }

  /** @type {sdk.Output["addKey"]} */
  addKey(name, type) {
    const field = this.add(name, type, { nullable: false });
    this.#key.push(field.index);
    this.#plan.setOutputKey(this.index, Uint32Array.from(this.#key));
    return field;
  }
}

/** The changes that one call has made for an output. */
export class Emitted {
  #output;
  /** @type {number[]} */
  #sources = [];
  /** @type {sdk.Operation[]} */
  #operations = [];
  /** @type {Stored[][]} */
  #images = [];

  /** @param {sdk.Output} output */
  constructor(output) {
    this.#output = output;
  }

  /** @type {(source: number, operation: sdk.Operation, images: Record<string, unknown>[]) => void} */
  add(source, operation, images) {
    const { fields } = this.#output;
    const stored = images.map((image) => {
      for (const [name, cell] of Object.entries(image)) {
        if (!fields.some((field) => field.name === name) || cell instanceof Lob) {
          throw new TypeError(`${name} must be a column of this output, and takes no Lob but its content`);
        }
      }
      return fields.map((field) => toStored(field, Object.hasOwn(image, field.name) ? image[field.name] : null));
    });
    this.#sources.push(source);
    this.#operations.push(operation);
    this.#images.push(...stored);
  }

  /** @param {Changes} changes */
  send(changes) {
    const cellsOf = (/** @type {number} */ index) => this.#images.map((image) => image[index]);
    const columns = this.#output.fields.map(({ type, index }) => encode(type.kind, cellsOf(index)));
    changes.setOutput(this.#output.index, Uint32Array.from(this.#sources), this.#operations, columns);
  }
}
