/** Write orefine plugins in JavaScript. Every call is synchronous. */

/** An untouched LOB or an unlogged column: it has some value, or NULL, that redo does not hold. */
export const NOT_IN_REDO: unique symbol;

/** A value, `NOT_IN_REDO`, or `null` for NULL. */
export type Cell<T> = T | null | typeof NOT_IN_REDO;

/** `read` is a snapshot row, and `other` is one that a later release adds. */
export type Operation = "insert" | "update" | "delete" | "truncate" | "read" | "other";

/** Trying again would not help. During a data call, the operator's `on_error` decides what happens. */
export class Failure extends Error {}

/** A transient fault. The host pauses and repeats the call, and never skips its changes. */
export class TryLater extends Error {}

/** A time or a length of time, to the nanosecond. A DATE or TIMESTAMP has no zone, and is counted as if it were UTC. */
export class Moment {
  constructor(seconds: number, nanos?: number, offset?: number);
  static fromDate(date: Date): Moment;
  /** Since 1970, or the length of the interval, rounded down. */
  readonly seconds: number;
  readonly nanos: number;
  /** Seconds east of UTC for TIMESTAMP WITH TIME ZONE, and 0 for every other type. */
  readonly offset: number;
  /** Drops the offset, and what is finer than a millisecond. */
  toDate(): Date;
}

/** A large value, which stays in the host. Good only until the call that got or made it returns. Text is UTF-8. */
export class Lob {
  private constructor();
  static of(content: Lob | Uint8Array | string): Lob;
  /** In bytes. */
  readonly size: number;
  /** Computed by the host, at native speed. */
  sha256(): Uint8Array;
  /** `length` bytes from `offset` on, or fewer at the end. */
  read(offset: number, length: number): Uint8Array;
  /** The content, piece by piece. */
  chunks(): Iterable<Uint8Array>;
  /** The content as text, in pieces that never split a character. */
  textChunks(): Iterable<string>;
  /** The whole content, which must fit the plugin's memory. */
  readBytes(): Uint8Array;
  readText(): string;
}

/** Makes a LOB, which need never be whole in memory. */
export class LobWriter {
  write(content: Uint8Array | string): void;
  /** Call it once. */
  finish(): Lob;
}

/** A column type whose values are `T`. */
export interface DataType<T> {
  /** The name in the contract: `text`, `number`, `timestamp-tz` and so on. */
  readonly kind: string;
  readonly isLob: boolean;
  /** Never set; it carries `T`. */
  readonly value?: T;
}

/** Exact decimals as text, such as `"-0.5"`, since a `number` would round them. */
export function number(precision?: number, scale?: number): DataType<string>;
export function timestamp(digits?: number): DataType<Moment>;
export function timestampTz(digits?: number): DataType<Moment>;
export function timestampLtz(digits?: number): DataType<Moment>;
export function intervalDaySecond(digits?: number): DataType<Moment>;
export const NUMBER: DataType<string>;
export const TEXT: DataType<string>;
export const RAW: DataType<Uint8Array>;
export const BOOLEAN: DataType<boolean>;
export const INT32: DataType<number>;
export const INT64: DataType<bigint>;
export const BINARY_FLOAT: DataType<number>;
export const BINARY_DOUBLE: DataType<number>;
export const DATE: DataType<Moment>;
/** In months. */
export const INTERVAL_YEAR_MONTH: DataType<number>;
export const BLOB: DataType<Lob>;
export const CLOB: DataType<Lob>;
export const XML: DataType<Lob>;
/** Its fields are columns of their own; its cell is `true` where the record is present. */
export const RECORD: DataType<true>;

/** A column whose values are read and written as `T`. */
export interface Column<T = unknown> {
  readonly index: number;
  readonly name: string;
  readonly type: DataType<T>;
  readonly nullable: boolean;
  /** As Oracle spells it: `VARCHAR2(40)`. Empty for a column that this plugin makes. */
  readonly declaredType: string;
  /** For a field, the index of its record. */
  readonly parent: number | undefined;
}

/** One version of a table. Good only while the plan is made; the columns that it hands out stay good. */
export interface Table {
  /** The pluggable database, if any. */
  readonly container: string | undefined;
  readonly owner: string;
  readonly name: string;
  readonly columns: readonly Column[];
  /** Empty for a keyless table. */
  readonly key: readonly Column[];
  /**
   * The columns that a name or glob stands for, in any case of letters; `RECORD.FIELD` names a field.
   * At first start the host refuses a pattern that matches in no table, so a misspelling cannot expose a column.
   */
  select(pattern: string): Column[];
  /** The one column of this name. A table without it fails the plan; use `select` to allow for that. */
  find(name: string): Column;
  /** Tells the table from all others, through renames and restarts. */
  readonly identity: number;
  /** Tells a column from the table's others, through renames and restarts. */
  columnIdentity(column: Column | string): number;
  /** Whether the operator's `tables` has it. If not, it is only watched, and a plan may only read. */
  readonly isListed: boolean;
  readonly isWatched: boolean;
  /** The watched tables in this one's pluggable database. After a DDL on one, every table is planned again. */
  readonly watched: WatchedTable[];
}

/** A table that the plugin watches, as the plugins before this one leave it. To read a column, plan that table. */
export interface WatchedTable extends Pick<Table, "identity" | "container" | "owner" | "name" | "columns" | "key"> {
  readonly columnIdentities: number[];
}

/** A column of an `Output`. */
export interface OutputField<T = unknown> {
  readonly output: number;
  readonly index: number;
  readonly name: string;
  readonly type: DataType<T>;
}

/** A table with its source's owner, which later plugins and the sink treat as any other. It needs a key. */
export interface Output {
  readonly index: number;
  readonly fields: readonly OutputField[];
  add<T>(name: string, type: DataType<T>, options?: { nullable?: boolean }): OutputField<T>;
  /** Adds a column, also to the end of the key. */
  addKey<T>(name: string, type: DataType<T>): OutputField<T>;
}

/**
 * Entries that a plugin remembers, each under a parent and a child. The host encrypts them, commits them with the
 * records, and undoes what a failed call wrote. It needs `Setup.keepState`, and `Plan.remember` for writes.
 *
 * Each write belongs to a change, and commits exactly when that does. So write in the order of the changes, and keep
 * nothing of the state in variables. A row can come again as a `read`, and a `truncate` usually calls for `clear`.
 */
export class StateMap {
  /** With the `identity` of a table, it is that table's own map of this name. */
  constructor(name: string, table?: number);
  /** The value under a key, with all that has been written so far. */
  get(row: Row, parent: Bytes, options?: { child?: Bytes }): Uint8Array | undefined;
  /** The value under each parent with no child, in one call to the host. `row` is any of the batch. */
  getMany(row: Row, parents: Bytes[]): (Uint8Array | undefined)[];
  /** The entries that have this parent, in the order of their children. */
  children(row: Row, parent: Bytes): { child: Uint8Array; value: Uint8Array }[];
  /** Stores a value because of a change. A key and its value may have 512 KiB together. */
  put(row: Row, parent: Bytes, value: Bytes, options?: { child?: Bytes }): void;
  delete(row: Row, parent: Bytes, options?: { child?: Bytes }): void;
  /** Removes all entries at once, however many they are. */
  clear(row: Row): void;
}

/** A string stands for its UTF-8. */
export type Bytes = Uint8Array | string;

/** Cells as a key or a value: equal cells give equal bytes. A LOB is read whole, and comes back as a `Uint8Array`. */
export function pack(cells: unknown[]): Uint8Array;
export function unpack(packed: Uint8Array): unknown[];

/** A Kafka header that the plan declared. */
export interface Header {
  readonly index: number;
}

/** What a row plugin does to a table. Columns that it does not name pass untouched, and never enter the plugin. */
export interface Plan extends Table {
  /** Asks for no rows of this table. Renames, removals and a new key still apply. */
  skip(): void;
  /** Lets rows read the column. It must be of the `expected` kind, whatever its size. */
  read<T = unknown>(column: Column | string, expected?: DataType<T>): Column<T>;
  /**
   * Reads the column, and writes each value anew with the same type. The old values count as hidden.
   * `nullable` lets it be NULL even if it could not before.
   */
  rewrite<T = unknown>(column: Column | string, expected?: DataType<T>, options?: { nullable?: boolean }): Column<T>;
  /** As `rewrite`, with another type. Read the old column, and write the one that this returns. */
  replace<T>(column: Column | string, to: DataType<T>, options?: { nullable?: boolean }): Column<T>;
  /** Says that a rewritten column holds the same values in another form, so nothing is hidden. */
  converts(column: Column): void;
  /** Says that a rewritten column's distinct values stay distinct, which a key column needs. */
  keepsDistinct(column: Column): void;
  /** Adds a column, or a field to the record `parent`. It is NULL where the plugin does not write it. */
  add<T>(name: string, type: DataType<T>, options?: { nullable?: boolean; parent?: Column }): Column<T>;
  rename(column: Column | string, name: string): void;
  /** Drops the column; its values count as hidden. A key column needs `setKey`. */
  remove(column: Column | string): void;
  setKey(columns: readonly (Column | string)[]): void;
  addHeader(name: string): Header;
  /** Allows `Row.route`. */
  routes(): void;
  /**
   * Says that the plugin's state is made from this table's changes, and allows writes to it. A watched table needs no
   * such call. The table must have a key.
   */
  remember(): void;
  /** Declares a further table, for `Row.emit`. A truncate of this table is one of the output too. */
  addOutput(name: string): Output;
  /**
   * Says that `target` is made from these columns, which the plan reads, and in what form. A target with no such call
   * counts as made from all that the plan reads, so the host refuses a later plugin that hides one of those columns.
   * With no sources, `"verdict"` says that no change is dropped, and `"other-rows"` that nothing remembered of a row
   * shows in another.
   */
  flow(
    target: Column | OutputField | Header | "topic" | "verdict" | "other-rows",
    sources: readonly Column[],
    form?: "same" | "pseudonym" | "other" | { part: string },
  ): void;
}

/** A row before or after a change. */
export interface Image {
  /** The cell as it came in. */
  cell<T>(column: Column<T>): Cell<T>;
  /** The value as it came in, or `null` for both NULL and not in redo. */
  get<T>(column: Column<T>): T | null;
  set<T>(column: Column<T>, cell: Cell<NoInfer<T>>): void;
}

/** One change. Good only during the call that got it. */
export interface Row {
  /** As it came in. */
  readonly operation: Operation;
  /** For an update or a delete. */
  readonly before: Image | undefined;
  /** For an insert, an update or a snapshot row. */
  readonly after: Image | undefined;
  readonly images: Image[];
  readonly scn: bigint;
  readonly commitScn: bigint;
  readonly time: Moment;
  readonly commitTime: Moment;
  /** `UNDO.SLOT.SEQUENCE`; none for a snapshot row. */
  readonly transaction: string | undefined;
  readonly user: string | undefined;
  /** Whether it wrote a value that redo does not give. A cell that is not in redo may then have changed. */
  readonly hasUnknownWrite: boolean;
  /**
   * Says that the output is wrong without the cells that the after image lacks. The host reads them from the database,
   * undoes the call and repeats it. If it cannot, the pipeline stops.
   */
  needValues(): void;
  /** Adds a change to an output table after this one. Images hold cells by their columns' names; the rest are NULL. */
  emit(
    output: Output,
    operation: Operation,
    images: { before?: Record<string, unknown>; after?: Record<string, unknown> },
  ): void;
  /** Rewrites the column's value in each image. NULL and not in redo stay as they are. */
  map<T>(column: Column<T>, change: (value: T) => Cell<NoInfer<T>>): void;
  /** Writes `target` from the value of `source`, in each image. NULL and not in redo carry over. */
  derive<T, U>(source: Column<T>, target: Column<U>, change: (value: T) => Cell<NoInfer<U>>): void;
  /** Writes the same cell in each image. */
  fill<T>(column: Column<T>, cell: Cell<NoInfer<T>>): void;
  discard(): void;
  /** An insert or read takes the after image and a delete the before image, or else the one there is. */
  setOperation(operation: Operation): void;
  /** Sends the change to another topic. */
  route(topic: string): void;
  /**
   * Names the topics of the row before and after the change; `undefined` leaves it where it was going.
   * An update between two topics becomes a delete on the old one and an insert on the new.
   */
  routeBetween(before: string | undefined, after: string | undefined): void;
  setHeader(header: Header, value: Uint8Array | string): void;
  /**
   * Adds a change after this one, to be written, with the images that `setOperation` would leave.
   * It reads as this one does. The plan needs `setKey`, since the rows need keys that tell them apart.
   */
  addChange(operation: Operation): Row;
}

/** Give `row` or `batch`. A call may be repeated with the same rows, after a failure or a crash. */
export interface RowTransform {
  /** Transforms one change. It is kept unless it is discarded. */
  row?(row: Row): undefined;
  /** Transforms many changes of one table, in commit order: the place for one request about all of them. */
  batch?(rows: Row[]): undefined;
}

/** A field of the record that replaces a LOB. */
export interface Field<T> {
  readonly index: number;
  readonly name: string;
  readonly type: DataType<T>;
}

/** What becomes of one LOB column. If the plan says nothing, the column is left as it is. */
export interface LobPlan {
  readonly table: Table;
  readonly column: Column;
  /** Drops the column. */
  remove(): void;
  /** Each value is rewritten as a BLOB, CLOB or XML. */
  rewrite(to: DataType<Lob>): void;
  /** Each value is replaced by a record, and this adds a field to it. */
  field<T>(name: string, type: DataType<T>, options?: { nullable?: boolean }): Field<T>;
  /** Says that the column holds the same values in another form, so nothing is hidden. */
  converts(): void;
  /** Lets a call read another column of the same row, such as a MIME type or the key. */
  read<T = unknown>(column: Column | string, expected?: DataType<T>): Column<T>;
}

/** One LOB, and what becomes of it. The call must settle that: `set` its fields, `setLob`, `setNull` or `keep`. */
export interface LobValue {
  readonly content: Lob;
  readonly operation: Operation;
  /** Whether this is the change's before image. */
  readonly isBefore: boolean;
  readonly scn: bigint;
  readonly commitScn: bigint;
  /** A cell of the same row. */
  cell<T>(column: Column<T>): Cell<T>;
  /** Its value, or `null` for both NULL and not in redo. */
  get<T>(column: Column<T>): T | null;
  /** A field that is not set is NULL. */
  set<T>(field: Field<T>, value: NoInfer<T> | null): void;
  /** The new content of a column that the plan rewrites. */
  setLob(content: Lob | Uint8Array | string): void;
  /** Leaves a value of a rewritten column as it was. */
  keep(): void;
  setNull(): void;
}

export interface LobTransform {
  /** Transforms one value. NULL and not in redo get no call. A call may be repeated. */
  lob(value: LobValue): undefined;
}

/** One key of the operator's `config` table. */
export interface Setting<T> {
  readonly description: string;
  readonly required: boolean;
  /** Takes `undefined` for a key that is left out. */
  parse(value: unknown, path: string): T;
  default(value: T): Setting<T>;
  optional(): Setting<T | undefined>;
}

export const setting: {
  text(description: string): Setting<string>;
  texts(description: string): Setting<string[]>;
  integer(description: string): Setting<number>;
  number(description: string): Setting<number>;
  boolean(description: string): Setting<boolean>;
  choice<const T extends string>(description: string, choices: readonly T[]): Setting<T>;
  /** `parse` gets the JSON value, and throws a `Failure` if it is wrong. */
  custom<T>(description: string, parse: (value: unknown, path: string) => T): Setting<T>;
};

/** What a plugin tells the host once it has seen its config. */
export interface Setup {
  /** Fails the start unless a store is granted, rather than the first row that needs it. */
  requireStore(): void;
  /** Fails the start unless requests to this URL are granted. */
  requireHttp(url: string): void;
  /** Overrides the plugin's `deterministic`, for this config. */
  setDeterministic(deterministic: boolean): void;
  /** Text that changes exactly when the plugin would make other keys of the same rows. */
  setKeyRecipe(recipe: string): void;
  /** Gives the plugin state. That is built anew from the tables when `version` or the config changes. */
  keepState(version: string): void;
  /** Also shows the plugin the tables that match a glob. All their rows reach it before any other row does. */
  watch(pattern: string): void;
}

export interface Plugin<Config> {
  config?: { [Key in keyof Config]: Setting<Config[Key]> };
  /** Called once for each table version. Return nothing if its rows need no call. */
  rows?(config: Config, plan: Plan): RowTransform | undefined;
  /** Called once for each chosen column of each table version. With `rows` too, LOBs go first. */
  lobs?(config: Config, plan: LobPlan): LobTransform | undefined;
  /** The columns that `lobs` plans; all LOB columns by default. Text and RAW ones may be among them. */
  lobColumns?(config: Config, table: Table): Column[];
  /** Checks the config. Runs once in each instance, before any plan. */
  start?(config: Config, setup: Setup): undefined;
  /** The same config and row always give the same output, so `orefine verify` can judge it. */
  deterministic?: boolean;
  /** Why the plugin may want `grants.store`. */
  requestStore?: string;
  /** Why the plugin may want `grants.http`. */
  requestHttp?: string;
}

/** Make this the default export of `plugin.js`. The name, version and description come from `package.json`. */
export function definePlugin<Config>(plugin: Plugin<Config>): Plugin<Config>;

export const log: Record<"error" | "warn" | "info" | "debug" | "trace", (message: string) => void>;

export interface Response {
  readonly status: number;
  readonly headers: [name: string, value: string][];
  readonly body: Uint8Array;
  header(name: string): string | undefined;
  text(): string;
  json(): unknown;
  /** Throws `TryLater` for 408, 429 and 5xx, and `Failure` for any other status outside 2xx. */
  errorForStatus(): Response;
}

/** Requests to the hosts of `grants.http`. The host makes them, and adds the operator's credentials. */
export const http: {
  /** Any status is a response. No answer at all throws `TryLater`. */
  send(
    method: string,
    url: string,
    options?: { headers?: Record<string, string>; body?: Uint8Array | string },
  ): Response;
  get(url: string): Response;
  postJson(url: string, value: unknown): Response;
};

/** The folder or S3 prefix of `grants.store`. */
export const store: {
  /**
   * Stores an object under `name`, which is relative to the grant, and returns its URL once it is durable.
   * A call may be repeated, so derive the name from the content or the key.
   */
  put(name: string, content: Lob | Uint8Array | string, contentType?: string): string;
};
