// `../index.d.ts` documents all that is exported here.

export { setting } from "./config.js";
export {
  BINARY_DOUBLE,
  BINARY_FLOAT,
  BLOB,
  BOOLEAN,
  CLOB,
  DATE,
  INT32,
  INT64,
  INTERVAL_YEAR_MONTH,
  NUMBER,
  RAW,
  RECORD,
  TEXT,
  XML,
  intervalDaySecond,
  number,
  timestamp,
  timestampLtz,
  timestampTz,
} from "./data-types.js";
export { http, log, store } from "./host.js";
export { Lob, LobWriter } from "./lob.js";
export { StateMap, pack, unpack } from "./state.js";
export { Failure, Moment, NOT_IN_REDO, TryLater } from "./values.js";

/** @type {typeof import("orefine-sdk").definePlugin} */
export const definePlugin = (plugin) => plugin;
