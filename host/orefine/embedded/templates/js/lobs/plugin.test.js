import assert from "node:assert/strict";
import { test } from "node:test";

import { load } from "orefine-sdk/testing";

const { run, sdk } = await load(new URL("plugin.js", import.meta.url));

test("lines are counted", () => {
  const table = { name: "SHOP.PAGES", columns: { BODY: sdk.CLOB } };
  const changes = run({ column: "BODY" }, table, [{ op: "c", after: { BODY: "one\ntwo\n" } }]);
  assert.deepEqual(changes, [{ op: "c", after: { BODY: { LINES: 2n } } }]);
});
