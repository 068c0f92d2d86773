import assert from "node:assert/strict";
import { test } from "node:test";

import { load } from "orefine-sdk/testing";

const { stream, sdk } = await load(new URL("plugin.js", import.meta.url));
const KINDS = { name: "SHOP.KINDS", columns: { ID: sdk.NUMBER, NAME: sdk.TEXT }, key: ["ID"] };
const THINGS = { name: "SHOP.THINGS", columns: { ID: sdk.NUMBER, KIND: sdk.NUMBER, NAME: sdk.TEXT }, key: ["ID"] };

test("state lasts from call to call", () => {
  const { send, entries } = stream({ mode: "remember" }, [KINDS, THINGS]);
  const name = { ID: "1", NAME: "saw" };
  const saw = { ...name, KIND: "5" };
  send(KINDS, [{ op: "c", after: { ID: "5", NAME: "tool" } }]);
  assert.deepEqual(send(THINGS, [{ op: "c", after: saw }]), [
    { op: "c", after: { ...saw, KIND_NAME: "tool" } },
    { op: "c", table: "NAMES", after: name },
  ]);
  send(KINDS, [{ op: "t" }]);
  assert.equal(entries(), 1);
  assert.deepEqual(send(THINGS, [{ op: "d", before: saw }]), [
    { op: "d", before: { ...saw, KIND_NAME: null } },
    { op: "d", table: "NAMES", before: name },
  ]);
  assert.equal(entries(), 0);
});
