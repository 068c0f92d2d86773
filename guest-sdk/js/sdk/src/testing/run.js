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

  /** @type {testing.Loaded["stream"]} */
  function stream(config, known) {
    /** @type {any} */
    const { lifecycle, rows, lobs } = exportsOf(plugin, { name: "", version: "", description: "" });
    const [tables, watches] = [new Map(known.map((table) => [table.name, table])), /** @type {string[]} */ ([])];
    let state = new Map();
    outside.stored.clear();
    call(() => lifecycle.configure(host.setup(config, watches)));

    /** @type {testing.Stream["send"]} */
    function send(table, changes) {
      tables.set(table.name, table);
      const written = new Map(state);
      let scene = new Scene(table, changes);
      const shape = () => host.table(scene, [...tables.values()], watches);
      if (plugin.lobs) {
        call(() => lobs.plan(0, shape(), host.lobPlan(scene)));
        for (const value of host.lobValues(scene)) call(() => lobs.transform(0, value.column, value));
        scene = scene.next();
      }
      if (plugin.rows) {
        call(() => rows.plan(0, shape(), host.rowPlan(scene)));
        if (!scene.skips) call(() => rows.transform(0, host.changes(scene, written)));
      }
      // What a call that fails has written never gets here.
      state = written;
      return scene.output();
    }
    return { send, entries: () => state.size };
  }

  /** @type {testing.Loaded["run"]} */
  const run = (config, table, changes) => stream(config, [table]).send(table, changes);
  return { sdk, run, stream, stored: outside.stored, serve: (server) => void (outside.server = server) };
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
