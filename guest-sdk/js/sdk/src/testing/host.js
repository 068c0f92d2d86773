// The host's resources, with the signatures of the generated bindings.

import { Buffer } from "node:buffer";

/** @import * as wit from "orefine:plugin/types@1.1.0" */
/** @import { Table } from "./index.js" */
/** @import { Node, Verdict } from "./scene.js" */
import { decode, encode, toStored } from "../cells.js";
import { DataType, RECORD } from "../data-types.js";
import { exactDecoder, isValue } from "../values.js";
import { Scene, matchesTable } from "./scene.js";
import { Handle, LobWriter } from "./services.js";

const OPERATIONS = { c: "insert", u: "update", d: "delete", t: "truncate", r: "read" };

/** @param {string} operation */
const letterOf = (operation) =>
  /** @type {Verdict["op"]} */ (Object.entries(OPERATIONS).find(([, it]) => it === operation)?.[0]);

/** For what only tells the engine what to check, and does not show in the changes. */
const ignore = () => {};

/** @param {Record<string, number | ((...parameters: any[]) => unknown)>} members */
const handle = (members) => Object.assign(new Handle(), members);

/** @type {(node: Node, cells: unknown[]) => wit.Cells} */
function toHost(node, cells) {
  const encoded = encode(
    node.type.kind,
    cells.map((cell) => toStored(node, cell)),
  );
  return node.type.isLob ? { ...encoded, values: { tag: "lobs", val: new BigUint64Array(cells.length) } } : encoded;
}

/** @type {(node: Node, cells: wit.Cells) => unknown[]} */
const fromHost = ({ type: { kind } }, cells) => decode(kind === "blob" ? "raw" : kind, cells, () => null);

/** @type {(node: Node, lob: LobWriter) => unknown} */
const cellOf = (node, lob) => (node.type.kind === "blob" ? lob.bytes : exactDecoder().decode(lob.bytes));

/**
 * @param {unknown} config
 * @param {string[]} watches Gets the globs of the tables that the plugin watches.
 */
export function setup(config, watches) {
  return handle({
    ...{ requireStore: ignore, requireHttp: ignore, setDeterministic: ignore, setKeyRecipe: ignore, keepState: ignore },
    config: () => JSON.stringify(config),
    watch: (pattern) => watches.push(pattern),
  });
}

/** @type {(scene: Scene, tables: Table[]) => Record<string, any>} */
function shapeOf(scene, tables) {
  const [name, owner = "", container] = scene.table.name.split(".").reverse();
  const key = (scene.table.key ?? []).map((column) => Object.keys(scene.table.columns).indexOf(column));
  const columns = scene.old.map(({ name, type, parent }, index) => {
    const { variant, kind } = /** @type {DataType} */ (type);
    return { name, dataType: variant, declaredType: kind.toUpperCase(), nullable: !key.includes(index), parent };
  });
  const identity = tables.findIndex((table) => table.name === scene.table.name);
  return { identity, name: { container, owner, name }, columns, columnIdentities: [...columns.keys()], key };
}

/** @type {(scene: Scene, tables: Table[], watches: string[]) => ReturnType<typeof handle>} */
export function table(scene, tables, watches) {
  const isWatched = (/** @type {Table} */ table) => watches.some((pattern) => matchesTable(pattern, table));
  return handle({
    ...Object.fromEntries(Object.entries(shapeOf(scene, tables)).map(([name, value]) => [name, () => value])),
    select: (pattern) => scene.select(pattern),
    isListed: () => true,
    isWatched: () => isWatched(scene.table),
    watched: () => tables.filter(isWatched).map((table) => shapeOf(new Scene(table, []), tables)),
  });
}

/** @param {Scene} scene */
export function rowPlan(scene) {
  return handle({
    ...{ read: ignore, converts: ignore, keepsDistinct: ignore, setKey: ignore, routes: ignore },
    ...{ remember: ignore, setOutputKey: ignore, flow: ignore },
    skip: () => (scene.skips = true),
    replace: (column, type) => (scene.new[column].type = type ? new DataType(type) : scene.old[column].type),
    add: (name, type, _nullable, parent) => scene.add(name, new DataType(type), parent),
    rename: (column, name) => (scene.new[column].name = name),
    remove: (column) => (scene.new[column].isRemoved = true),
    addHeader: (name) => scene.headerNames.push(name) - 1,
    addOutput: (name) => scene.outputs.push({ name, columns: [] }) - 1,
    addOutputColumn: (output, name, type) =>
      scene.outputs[output].columns.push({ name, type: new DataType(type), cells: [] }) - 1,
  });
}

/** @typedef {Map<string, { child: Uint8Array, value: Uint8Array }>} State */

/**
 * The names of one map's entries, and of one parent's, begin alike.
 * @type {(map: string, ...parts: Uint8Array[]) => string}
 */
const entryName = (map, ...parts) => [map, ...parts.map((part) => Buffer.from(part).toString("hex")), ""].join("\0");

/** @param {State} state */
function stateMethods(state) {
  const under = (/** @type {string} */ start) => [...state.keys()].filter((name) => name.startsWith(start)).sort();
  /** @type {Parameters<typeof handle>[0]} */
  const methods = {
    stateGet: (map, /** @type {any[]} */ keys) =>
      keys.map((key) => state.get(entryName(map, key.parent, key.child))?.value),
    stateList: (map, parent) => under(entryName(map, parent)).map((name) => state.get(name)),
    statePut: (_change, map, { parent, child }, value) => state.set(entryName(map, parent, child), { child, value }),
    stateDelete: (_change, map, { parent, child }) => state.delete(entryName(map, parent, child)),
    stateClear: (_change, map) => under(entryName(map)).forEach((name) => state.delete(name)),
  };
  return methods;
}

/** @type {(scene: Scene, state: State) => ReturnType<typeof handle>} */
export function changes(scene, state) {
  const { given, verdicts } = scene;
  /** @param {number} [image] */
  const copy = (image) => (image === undefined ? image : scene.new.map(({ cells }) => cells.push(cells[image]))[0] - 1);
  return handle({
    ...stateMethods(state),
    needValues: ignore,
    unknownWrites: () => given.map(({ hasUnknownWrite = false }) => hasUnknownWrite),
    operations: () => given.map(({ op }) => OPERATIONS[op]),
    scns: () => given.map(({ scn = 0n }) => scn),
    commitScns: () => given.map(({ commitScn = 0n }) => commitScn),
    times: () => given.map(({ time = 0 }) => BigInt(time)),
    commitTimes: () => given.map(({ commitTime = 0 }) => BigInt(commitTime)),
    transactions: () => given.map(({ xid }) => xid),
    users: () => given.map(({ user }) => user),
    cells: (column) => toHost(scene.old[column], scene.old[column].cells),
    lob: (column, image) => new LobWriter(scene.old[column].cells[image]),
    setCells: (column, cells) => (scene.new[column].cells = fromHost(scene.new[column], cells)),
    setLob: (column, image, lob) => (scene.new[column].cells[image] = cellOf(scene.new[column], lob)),
    discard: (/** @type {Uint32Array} */ dropped) => dropped.forEach((change) => (verdicts[change].isDropped = true)),
    setOperation: (change, operation) => (verdicts[change].op = letterOf(operation)),
    addChange: (source, operation, before, after) =>
      verdicts.push({ source, op: letterOf(operation), before: copy(before), after: copy(after) }) - 1,
    route: (change, before, after) => (verdicts[change].topics = [before, after]),
    setHeader(change, header, value) {
      (verdicts[change].headers ??= {})[scene.headerNames[header]] = new TextDecoder().decode(value);
    },
    setOutput(output, sources, /** @type {string[]} */ operations, columns) {
      const { name, columns: nodes } = scene.outputs[output];
      const cells = nodes.map((node, index) => fromHost(node, columns[index]));
      const rows = cells[0].map((_, image) => Object.fromEntries(nodes.map((it, at) => [it.name, cells[at][image]])));
      operations.forEach((operation, index) => scene.emit(sources[index], name, letterOf(operation), rows));
    },
  });
}

/** @param {Scene} scene */
export function lobPlan(scene) {
  /** @type {(column: number, type: wit.DataType) => void} */
  const rewrite = (column, type) => {
    scene.new[column].type = new DataType(type);
    scene.rewritten.add(column);
  };
  return handle({
    ...{ read: ignore, converts: ignore, rewrite },
    remove: (column) => (scene.new[column].isRemoved = true),
    addField(column, name, type) {
      rewrite(column, RECORD.variant);
      scene.add(name, new DataType(type), column);
      return scene.fields(column).length - 1;
    },
  });
}

/** @param {Scene} scene */
export function* lobValues(scene) {
  for (const verdict of scene.verdicts) {
    for (const image of [verdict.before, verdict.after].filter((image) => image !== undefined)) {
      for (const column of scene.rewritten) {
        if (isValue(scene.old[column].cells[image])) yield lobValue(scene, verdict, column, image);
      }
    }
  }
}

/** @type {(scene: Scene, verdict: Verdict, column: number, image: number) => ReturnType<typeof handle>} */
function lobValue(scene, verdict, column, image) {
  const [node, { scn = 0n, commitScn = 0n }] = [scene.new[column], scene.given[verdict.source]];
  const content = () => new LobWriter(scene.old[column].cells[image]);
  /** @type {(field: number, cellFor: (field: Node) => unknown) => void} */
  const setField = (field, cellFor) => {
    const [, target] = scene.fields(column)[field];
    [node.cells[image], target.cells[image]] = [true, cellFor(target)];
  };
  return handle({
    column,
    content,
    operation: () => OPERATIONS[verdict.op],
    isBefore: () => image === verdict.before,
    scn: () => scn,
    commitScn: () => commitScn,
    cell: (other) => toHost(scene.old[other], [scene.old[other].cells[image]]),
    keep: () => (node.cells[image] = cellOf(node, content())),
    setNull: () => (node.cells[image] = null),
    setLob: (lob) => (node.cells[image] = cellOf(node, lob)),
    setField: (field, cell) => setField(field, (target) => fromHost(target, cell)[0]),
    setFieldLob: (field, lob) => setField(field, (target) => cellOf(target, lob)),
  });
}
