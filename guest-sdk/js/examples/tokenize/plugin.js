// Swaps values for tokens from a token service, with one request for a whole batch.
// The service takes {"values": [...]} and answers {"tokens": [...]}, in the same order.

import { Failure, TEXT, definePlugin, http, log, setting } from "orefine-sdk";

export default definePlugin({
  config: {
    columns: setting.texts("The columns to tokenize, by name or glob"),
    url: setting.text("The token service"),
  },
  requestHttp: "to ask the token service",

  start(config, setup) {
    setup.requireHttp(config.url);
    setup.setKeyRecipe(config.url);
  },

  rows(config, table) {
    const chosen = new Set(config.columns.flatMap((pattern) => table.select(pattern)));
    if (chosen.size === 0) return;
    const columns = [...chosen].map((column) => table.rewrite(column, TEXT));
    for (const column of columns) table.keepsDistinct(column);

    return {
      batch(rows) {
        const cells = rows.flatMap((row) => row.images).flatMap((image) => columns.map((column) => image.get(column)));
        const tokens = fetchTokens(config.url, [...new Set(cells.filter((cell) => cell !== null))]);
        for (const row of rows) {
          for (const column of columns) row.map(column, (value) => tokens[value]);
        }
      },
    };
  },
});

/**
 * @param {string} url
 * @param {string[]} values
 * @returns {Record<string, string>}
 */
function fetchTokens(url, values) {
  if (values.length === 0) return {};
  log.debug(`asking for ${values.length} tokens`);
  const { tokens } = /** @type {{ tokens?: string[] }} */ (http.postJson(url, { values }).errorForStatus().json());
  if (tokens?.length !== values.length || tokens.some((token) => typeof token !== "string")) {
    throw new Failure("the service did not send one token for each value");
  }
  return Object.fromEntries(values.map((value, index) => [value, tokens[index]]));
}
