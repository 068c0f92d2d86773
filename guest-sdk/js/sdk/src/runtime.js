// The contract's exports. The entry module that `build.js` writes hands them to ComponentizeJS.

/** @import * as sdk from "orefine-sdk" */
/** @import * as wit from "orefine:plugin/row-and-lob-plugin@1.0.0" */
import * as system from "orefine:plugin/system@1.0.0";

import { parseConfig } from "./config.js";
import { dropHandles, held } from "./handles.js";
import { LobPlan, LobValue } from "./lobs.js";
import { Plan } from "./plan.js";
import { Batch } from "./rows.js";
import { Failure, TryLater, returnsNothing } from "./values.js";

/**
 * The innermost line of the author's own code.
 * @param {unknown} error
 */
function placeOf(error) {
  // `build.js` appends this to the bundle: for each line of it that is the author's, where it came from.
  const places = /** @type {Record<string, string>} */ (Reflect.get(globalThis, "orefinePlaces"));
  const frames = error instanceof Error ? [...String(error.stack).matchAll(/bundle\.js:(\d+):\d+$/gm)] : [];
  return frames.map(([, line]) => places[line]).find(Boolean) ?? "plugin.js";
}

/**
 * Turns the author's exceptions into the contract's failures, and drops the call's handles.
 * @param {Disposable[]} handles
 * @param {() => void} work
 */
function call(handles, work) {
  try {
    handles.forEach(held);
    work();
  } catch (error) {
    if (error instanceof TryLater) throw { tag: "try-later", val: error.message };
    if (error instanceof Failure) throw { tag: "failed", val: error.message };
    system.reportPanic(String(error), placeOf(error));
    throw { tag: "failed", val: "an exception was not caught" };
  } finally {
    dropHandles();
  }
}

/**
 * @param {sdk.Plugin<Record<string, unknown>>} plugin
 * @param {{ name: string, version: string, description: string }} about
 */
export function exportsOf(plugin, about) {
  const state = { config: {} };
  return { lifecycle: lifecycleOf(plugin, about, state), rows: rowsOf(plugin, state), lobs: lobsOf(plugin, state) };
}

/** @typedef {Parameters<typeof exportsOf>[0]} Plugin */
/** @typedef {{ config: Record<string, unknown> }} State */

/**
 * @param {Plugin} plugin
 * @param {Parameters<typeof exportsOf>[1]} about
 * @param {State} state
 * @returns {typeof wit.lifecycle}
 */
function lifecycleOf(plugin, about, state) {
  const settings = plugin.config ?? {};
  return {
    describe: (manifest) =>
      call([manifest], () => {
        manifest.setName(about.name);
        manifest.setVersion(about.version);
        manifest.setDescription(about.description);
        for (const [name, { description, required }] of Object.entries(settings)) {
          manifest.addSetting(name, description, required);
        }
        if (plugin.deterministic) manifest.setDeterministic();
        if (plugin.needsStore !== undefined) manifest.requestStore(plugin.needsStore);
        if (plugin.needsHttp !== undefined) manifest.requestHttp(plugin.needsHttp);
      }),
    configure: (setup) =>
      call([setup], () => {
        state.config = parseConfig(settings, setup.config());
        returnsNothing(plugin.setup?.(state.config, setup));
      }),
  };
}

/**
 * @param {Plugin} plugin
 * @param {State} state
 * @returns {typeof wit.rows}
 */
function rowsOf(plugin, state) {
  /** @type {{ plan: Plan, transform: sdk.RowTransform }[]} */
  const plans = [];
  return {
    plan: (id, table, rowPlan) =>
      call([table, rowPlan], () => {
        const plan = new Plan(table, rowPlan);
        const transform = plugin.rows?.(state.config, plan);
        if (transform === undefined) return plan.skip();
        if (!transform.row && !transform.batch) throw new Failure("`rows` must return `{ row }`, `{ batch }` or nothing");
        plans[id] = { plan, transform };
      }),
    transform: (id, changes) =>
      call([changes], () => {
        const { plan, transform } = plans[id];
        const batch = new Batch(plan, changes);
        if (transform.batch) returnsNothing(transform.batch(batch.rows()));
        else for (const row of batch.rows()) returnsNothing(transform.row?.(row));
        batch.finish();
      }),
  };
}

/**
 * @param {Plugin} plugin
 * @param {State} state
 * @returns {typeof wit.lobs}
 */
function lobsOf(plugin, state) {
  /** @type {{ plan: LobPlan, transform: sdk.LobTransform | undefined }[]} */
  const plans = [];
  return {
    plan: (id, table, lobPlan) =>
      call([table, lobPlan], () => {
        const plan = new LobPlan(table, lobPlan);
        const transform = plugin.lobs?.(state.config, plan);
        if (transform !== undefined && !transform.lob) throw new Failure("`lobs` must return `{ lob }` or nothing");
        plans[id] = { plan, transform };
      }),
    transform: (id, column, value) =>
      call([value], () => {
        const { plan, transform } = plans[id];
        returnsNothing(transform?.lob(new LobValue(plan.columns[column], value)));
      }),
  };
}
