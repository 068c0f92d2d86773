import assert from "node:assert/strict";
import { test } from "node:test";

import { load } from "orefine-sdk/testing";

const { run, sdk } = await load(new URL("plugin.js", import.meta.url));

test("both images are put in lower case", () => {
  const table = { name: "SHOP.CUSTOMERS", columns: { EMAIL: sdk.TEXT } };
  const changes = run({ column: "EMAIL" }, table, [
    { op: "u", before: { EMAIL: "Old@Example.com" }, after: { EMAIL: null } },
  ]);
  assert.deepEqual(changes, [{ op: "u", before: { EMAIL: "old@example.com" }, after: { EMAIL: null } }]);
});
