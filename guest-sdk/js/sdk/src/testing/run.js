// `index.d.ts` documents what is exported here.

/** @import * as testing from "./index.js" */
import { register } from "node:module";

import { Failure, TryLater } from "../values.js";
import { Scene } from "./scene.js";
import { outside } from "./services.js";

register("./hooks.js", import.meta.url);

/** @type {typeof testing.load} */
export async function load(url) {
  // These import the contract's interfaces, which only the hooks can resolve.
  const sdk = /** @type {any} */ (await import("../index.js"));
  const { exportsOf } = await import("../runtime.js");
  const host = await import("./host.js");
  const { default: plugin } = await import(url.href);
  // Only a build has the places of the author's lines.
  Reflect.set(globalThis, "orefinePlaces", {});

  /** @type {testing.Loaded["run"]} */
  function run(config, table, changes) {
    /** @type {any} */
    const { lifecycle, rows, lobs } = exportsOf(plugin, { name: "", version: "", description: "" });
    outside.stored.clear();
    call(() => lifecycle.configure(host.setup(config)));
    let scene = new Scene(table, changes);
    if (plugin.lobs) {
      call(() => lobs.plan(0, host.table(scene), host.lobPlan(scene)));
      for (const value of host.lobValues(scene)) call(() => lobs.transform(0, value.column, value));
      scene = scene.next();
    }
    if (plugin.rows) {
      call(() => rows.plan(0, host.table(scene), host.rowPlan(scene)));
      if (!scene.skips) call(() => rows.transform(0, host.changes(scene)));
    }
    return scene.output();
  }
  return { sdk, run, stored: outside.stored, serve: (server) => void (outside.server = server) };
}

/**
 * Turns the contract's failures back into exceptions.
 * @param {() => void} work
 */
function call(work) {
  outside.panic = undefined;
  try {
    work();
  } catch (thrown) {
    const { tag, val } = /** @type {{ tag?: string, val: string }} */ (thrown);
    if (!tag) throw thrown;
    throw outside.panic ? new Error(outside.panic) : new (tag === "try-later" ? TryLater : Failure)(val);
  }
}
