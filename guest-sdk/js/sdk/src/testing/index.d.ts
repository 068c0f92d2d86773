/**
 * Runs a plugin under plain `node --test`, against a stand-in for the engine. It needs Node.js 20.6, and one
 * `orefine plugin build` first. The stand-in has no sandbox and makes few of the engine's checks;
 * `orefine plugin test` has all of them.
 */

import type * as sdk from "orefine-sdk";

/** A record is an object in place of a type. */
export interface Columns {
  [name: string]: sdk.DataType<unknown> | Columns;
}

export interface Table {
  /** `[PDB.]OWNER.TABLE`. */
  name: string;
  columns: Columns;
  key?: string[];
}

/**
 * A cell is the value that the plugin sees, but a LOB is a string or a `Uint8Array`, and a record is an object. NULL is
 * `null`, and a cell that is not in redo is left out.
 */
export interface Change {
  op: "c" | "u" | "d" | "t" | "r";
  before?: Record<string, unknown>;
  after?: Record<string, unknown>;
  /** These only go in. Times are in milliseconds since 1970. */
  scn?: bigint;
  commitScn?: bigint;
  time?: number;
  commitTime?: number;
  xid?: string;
  user?: string;
  hasUnknownWrite?: boolean;
  /** These only come out, if the plugin set them. */
  topic?: string;
  headers?: Record<string, string>;
  /** The output table that it is a change of, if any. */
  table?: string;
}

export interface Stream {
  /** Passes `changes` as one batch. A table with other columns than before stands for a DDL. */
  send(table: Table, changes: Change[]): Change[];
  /** How many entries the state has, in all its maps. */
  entries(): number;
}

export type Server = (request: { method: string; url: string; body: string }) => { status: number; body?: string };

export interface Loaded {
  /** The SDK, for its data types and classes. Node cannot import it before `load`. */
  sdk: typeof sdk;
  /** Starts the plugin with `config`, plans `table`, and passes it `changes` as one batch. It throws if the plugin fails. */
  run(config: Record<string, unknown>, table: Table, changes: Change[]): Change[];
  /** Starts the plugin for a pipeline that has these tables, and keeps its state from call to call. */
  stream(config: Record<string, unknown>, tables: Table[]): Stream;
  /** Answers HTTP requests from now on. */
  serve(server: Server): void;
  /** The objects that the last run put in the store, by name. An object's URL is `store://` and its name. */
  stored: Map<string, Uint8Array>;
}

/** `await load(new URL("plugin.js", import.meta.url))`. */
export function load(plugin: URL): Promise<Loaded>;
