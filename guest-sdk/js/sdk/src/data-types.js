/** @import * as sdk from "orefine-sdk" */
/** @import * as wit from "orefine:plugin/types@1.1.0" */

/** @implements {sdk.DataType<never>} */
export class DataType {
  /** @param {wit.DataType} variant */
  constructor(variant) {
    this.variant = variant;
    this.kind = variant.tag;
    this.isLob = ["blob", "clob", "xml"].includes(variant.tag);
  }
}

/** @param {sdk.DataType<unknown>} type */
export function toVariant(type) {
  if (!(type instanceof DataType)) throw new TypeError("expected a data type, such as TEXT or timestamp(6)");
  return type.variant;
}

/** @type {typeof sdk.number} */
export const number = (precision, scale) => new DataType({ tag: "number", val: { precision, scale } });
export const timestamp = (digits = 6) => new DataType({ tag: "timestamp", val: digits });
export const timestampTz = (digits = 6) => new DataType({ tag: "timestamp-tz", val: digits });
export const timestampLtz = (digits = 6) => new DataType({ tag: "timestamp-ltz", val: digits });
export const intervalDaySecond = (digits = 6) => new DataType({ tag: "interval-day-second", val: digits });

export const NUMBER = number();
export const TEXT = new DataType({ tag: "text" });
export const RAW = new DataType({ tag: "raw" });
export const BOOLEAN = new DataType({ tag: "boolean" });
export const INT32 = new DataType({ tag: "int32" });
export const INT64 = new DataType({ tag: "int64" });
export const BINARY_FLOAT = new DataType({ tag: "binary-float" });
export const BINARY_DOUBLE = new DataType({ tag: "binary-double" });
export const DATE = new DataType({ tag: "date" });
export const INTERVAL_YEAR_MONTH = new DataType({ tag: "interval-year-month" });
export const BLOB = new DataType({ tag: "blob" });
export const CLOB = new DataType({ tag: "clob" });
export const XML = new DataType({ tag: "xml" });
export const RECORD = new DataType({ tag: "nested" });
