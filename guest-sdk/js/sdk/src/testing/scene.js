// The stand-in's state in one test: the table and the changes, as they came in and as they will go out.

/** @import * as sdk from "orefine-sdk" */
/** @import { Change, Columns, Table } from "./index.js" */
import { DataType, RECORD } from "../data-types.js";
import { NOT_IN_REDO, isValue } from "../values.js";

/** @typedef {{ name: string, type: sdk.DataType<unknown>, parent?: number, cells: any[], isRemoved?: boolean }} Node */
/**
 * What becomes of a change. `source` is the one that came in, which it is or follows.
 * @typedef {object} Verdict
 * @property {number} source
 * @property {Change["op"]} op
 * @property {number} [before]
 * @property {number} [after]
 * @property {boolean} [isDropped]
 * @property {(string | undefined)[]} [topics]
 * @property {Record<string, string>} [headers]
 */

/** @type {Record<Change["op"], ("before" | "after")[]>} */
const SIDES = { c: ["after"], u: ["before", "after"], d: ["before"], t: [], r: ["after"] };

export class Scene {
  /** @type {Node[]} */
  old = [];
  /** @type {string[]} */
  headerNames = [];
  /** @type {Set<number>} The columns that get LOB calls. */
  rewritten = new Set();
  /** @type {{ name: string, columns: Node[] }[]} */
  outputs = [];
  /** @type {{ source: number, change: Change }[]} The changes of output tables, and the ones that they follow. */
  emitted = [];
  skips = false;

  /**
   * @param {Table} table
   * @param {Change[]} given
   */
  constructor(table, given) {
    this.table = table;
    this.given = given;
    /** @type {any[]} */
    const rows = [];
    /** @type {Verdict[]} */
    this.verdicts = given.map((change, source) => {
      const images = SIDES[change.op].map((side) => [side, rows.push(change[side]) - 1]);
      return { source, op: change.op, ...Object.fromEntries(images) };
    });
    // Fields come after all top-level columns. The list grows while it is read.
    /** @type {{ parent?: number, columns: Columns, values: any[] }[]} */
    const records = [{ columns: table.columns, values: rows }];
    for (const { parent, columns, values } of records) {
      const unknown = values
        .filter(isValue)
        .flatMap(Object.keys)
        .find((name) => !Object.hasOwn(columns, name));
      if (unknown !== undefined) throw new Error(`the test's table has no column ${unknown}`);
      for (const [name, type] of Object.entries(columns)) {
        const cells = values.map((row) => (!isValue(row) ? row : name in row ? row[name] : NOT_IN_REDO));
        if (type instanceof DataType) {
          this.old.push({ name, type, parent, cells });
        } else {
          records.push({ parent: this.old.length, columns: /** @type {Columns} */ (type), values: cells });
          this.old.push({ name, type: RECORD, parent, cells: cells.map((cell) => isValue(cell) || cell) });
        }
      }
    }
    this.new = this.old.map((node) => ({ ...node, cells: [...node.cells] }));
  }

  /** @type {(name: string, type: sdk.DataType<unknown>, parent?: number) => number} */
  add(name, type, parent) {
    return this.new.push({ name, type, parent, cells: this.old[0].cells.map(() => null) }) - 1;
  }

  /** @param {number} [parent] */
  fields(parent) {
    return [...this.new.entries()].filter(([, node]) => node.parent === parent && !node.isRemoved);
  }

  /**
   * By the engine's rules: a name is first taken as it stands, and then as a glob.
   * @param {string} pattern
   */
  select(pattern) {
    /** @type {(node: Node) => string} */
    const path = ({ name, parent }) => (parent === undefined ? "" : `${path(this.old[parent])}.`) + name.toUpperCase();
    const wanted = pattern.trim().toUpperCase();
    const candidates = [...this.old.keys()].filter((at) => this.old[at].parent === undefined || pattern.includes("."));
    const literal = candidates.filter((index) => path(this.old[index]) === wanted);
    return literal.length > 0 ? literal : candidates.filter((index) => regexOf(wanted).test(path(this.old[index])));
  }

  /** What the next transform of the same plugin gets. */
  next() {
    /** @type {(parent?: number) => Columns} */
    const columns = (parent) =>
      Object.fromEntries(
        this.fields(parent).map(([at, { name, type }]) => [name, isRecord(type) ? columns(at) : type]),
      );
    const changes = this.output().map((change, index) => ({ ...this.given[index], ...change }));
    return new Scene({ ...this.table, columns: columns() }, changes);
  }

  /**
   * Takes the change's images from the front of `rows`.
   * @type {(source: number, table: string, op: Change["op"], rows: object[]) => void}
   */
  emit(source, table, op, rows) {
    const images = Object.fromEntries(SIDES[op].map((side) => [side, rows.shift()]));
    this.emitted.push({ source, change: { op, table, ...images } });
  }

  output() {
    const kept = this.verdicts.filter((verdict) => !verdict.isDropped);
    const own = kept.flatMap((verdict) => {
      const moves = verdict.op === "u" && verdict.topics?.[0] !== verdict.topics?.[1];
      /** @type {Change["op"][]} */
      const ops = moves ? ["d", "c"] : [verdict.op];
      return ops.map((op) => ({ source: verdict.source, change: this.#change(verdict, op) }));
    });
    return [...own, ...this.emitted].sort((a, b) => a.source - b.source).map(({ change }) => change);
  }

  /** @type {(verdict: Verdict, op: Change["op"]) => Change} */
  #change(verdict, op) {
    const { before, after, topics, headers } = verdict;
    const images = SIDES[op].map((side) => [side, this.#row(verdict[side] ?? before ?? after ?? 0)]);
    const topic = topics?.[op === "d" ? 0 : 1];
    return { op, ...Object.fromEntries(images), ...(topic && { topic }), ...(headers && { headers }) };
  }

  /** @type {(image: number, parent?: number) => Record<string, unknown>} */
  #row(image, parent) {
    const known = this.fields(parent).filter(([, node]) => node.cells[image] !== NOT_IN_REDO);
    return Object.fromEntries(
      known.map(([at, { name, type, cells }]) => [
        name,
        isRecord(type) && cells[image] ? this.#row(image, at) : cells[image],
      ]),
    );
  }
}

/** @param {sdk.DataType<unknown>} type */
const isRecord = (type) => type.kind === "nested";

/**
 * A glob over `[PDB.]OWNER.TABLE` need not name the PDB.
 * @type {(glob: string, table: Table) => boolean}
 */
export const matchesTable = (glob, { name }) =>
  [name, name.split(".").slice(-2).join(".")].some((it) => regexOf(glob.toUpperCase()).test(it.toUpperCase()));

/** @param {string} glob */
function regexOf(glob) {
  let depth = 0;
  const source = glob.replace(/\\.|\[[!^]?\]?[^\]]*\]|./gsu, (token) => {
    if (token.startsWith("[") && token.length > 1) return token.replace(/\\|\](?!$)/g, "\\$&").replace(/^\[!/, "[^");
    depth += Number(token === "{") - Number(token === "}");
    const special = { "*": ".*", "?": ".", "{": "(?:", "}": ")", ",": depth > 0 ? "|" : "," }[token];
    return (
      special ??
      `\\u{${token
        .replace(/^\\(?=.)/s, "")
        .codePointAt(0)
        ?.toString(16)}}`
    );
  });
  return new RegExp(`^(?:${source})$`, "su");
}
