// Checks the operator's `config` table. Errors name keys and never quote values.

/** @import * as sdk from "orefine-sdk" */
import { Failure } from "./values.js";

/**
 * @template T
 * @param {string} description
 * @param {(value: unknown, path: string) => T} parse
 * @param {{ value: T }} [fallback]
 * @returns {sdk.Setting<T>}
 */
function custom(description, parse, fallback) {
  return {
    description,
    required: !fallback,
    parse(value, path) {
      if (value !== undefined) return parse(value, path);
      if (!fallback) throw new Failure(`\`${path}\` is required`);
      return fallback.value;
    },
    default: (value) => custom(description, parse, { value }),
    optional: () => custom(description, parse, { value: /** @type {T | undefined} */ (undefined) }),
  };
}

/**
 * @template T
 * @param {string} description
 * @param {string} wanted
 * @param {(value: unknown) => boolean} fits
 * @returns {sdk.Setting<T>}
 */
function checked(description, wanted, fits) {
  return custom(description, (value, path) => {
    if (!fits(value)) throw new Failure(`\`${path}\` must be ${wanted}`);
    return /** @type {T} */ (value);
  });
}

/** @param {unknown} value */
const isText = (value) => typeof value === "string";

/** @type {typeof sdk.setting} */
export const setting = {
  text: (about) => checked(about, "text", isText),
  texts: (about) => checked(about, "a list of text", (value) => Array.isArray(value) && value.every(isText)),
  integer: (about) => checked(about, "a whole number", Number.isSafeInteger),
  number: (about) => checked(about, "a number", Number.isFinite),
  boolean: (about) => checked(about, "true or false", (value) => typeof value === "boolean"),
  choice: (about, choices) =>
    checked(about, `one of ${choices.join(", ")}`, (value) => choices.some((choice) => choice === value)),
  custom: (about, parse) => custom(about, parse),
};

/**
 * @param {Record<string, sdk.Setting<unknown>>} settings
 * @param {string} json
 */
export function parseConfig(settings, json) {
  const given = new Map(Object.entries(JSON.parse(json)));
  const unknown = [...given.keys()].find((name) => !Object.hasOwn(settings, name));
  if (unknown !== undefined) {
    throw new Failure(
      `\`config.${unknown}\` is not a setting; there are: ${Object.keys(settings).join(", ") || "none"}`,
    );
  }
  const entries = Object.entries(settings).map(([name, { parse }]) => [name, parse(given.get(name), `config.${name}`)]);
  return Object.fromEntries(entries);
}
