// The contract's exports. The entry module that `build.js` writes hands them to ComponentizeJS.

/** @import * as sdk from "orefine-sdk" */
/** @import * as wit from "orefine:plugin/row-and-lob-plugin@1.1.0" */
import * as system from "orefine:plugin/system@1.1.0";

import { parseConfig } from "./config.js";
import { dropHandles, held } from "./handles.js";
import { LobPlan, LobValue } from "./lobs.js";
import { Plan } from "./plan.js";
import { Batch } from "./rows.js";
import { Table } from "./table.js";
import { Failure, TryLater, returnsNothing } from "./values.js";

/**
 * The innermost line of the author's own code.
 * @param {unknown} error
 */
function placeOf(error) {
  // `build.js` appends this to the bundle: for each line of it that is the author's, where it came from.
  const places = /** @type {Record<string, string>} */ (Reflect.get(globalThis, "orefinePlaces"));
  const frames = [...String(Object(error).stack).matchAll(/bundle\.js:(\d+):\d+$/gm)];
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
        if (plugin.requestStore !== undefined) manifest.requestStore(plugin.requestStore);
        if (plugin.requestHttp !== undefined) manifest.requestHttp(plugin.requestHttp);
      }),
    configure: (setup) =>
      call([setup], () => {
        state.config = parseConfig(settings, setup.config());
        returnsNothing(plugin.start?.(state.config, setup));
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
        if (!transform.row && !transform.batch)
          throw new Failure("`rows` must return `{ row }`, `{ batch }` or nothing");
        plans[id] = { plan, transform };
      }),
    transform: (id, changes) =>
      call([changes], () => {
        const { plan, transform } = plans[id];
        const batch = new Batch(plan, changes);
        const rows = batch.rows();
        if (transform.batch) returnsNothing(transform.batch(rows));
        else for (let index = 0; index < rows.length; index++) returnsNothing(transform.row?.(rows[index]));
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
  /** @type {Map<number, sdk.LobTransform | undefined>[]} */
  const plans = [];
  return {
    plan: (id, table, lobPlan) =>
      call([table, lobPlan], () => {
        const shape = new Table(table);
        const allLobs = shape.columns.filter((column) => column.type.isLob && column.parent === undefined);
        plans[id] = new Map();
        for (const column of new Set(plugin.lobColumns ? plugin.lobColumns(state.config, shape) : allLobs)) {
          const transform = plugin.lobs?.(state.config, new LobPlan(shape, column, lobPlan));
          if (transform !== undefined && !transform.lob) throw new Failure("`lobs` must return `{ lob }` or nothing");
          plans[id].set(column.index, transform);
        }
      }),
    transform: (id, column, value) =>
      call([value], () => {
        returnsNothing(plans[id].get(column)?.lob(new LobValue(value)));
      }),
  };
}
