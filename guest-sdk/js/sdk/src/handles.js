// The host's handles last for one call, and the engine would keep them until it next collects garbage.

/** @type {Disposable[]} */
const handles = [];

/** ComponentizeJS falls back to this symbol where the engine has none of its own. */
const dispose = Symbol.dispose ?? Symbol.for("dispose");

/**
 * @template {Disposable} Handle
 * @param {Handle} handle
 */
export function held(handle) {
  handles.push(handle);
  return handle;
}

export function dropHandles() {
  for (const handle of handles.splice(0)) Reflect.get(handle, dispose).call(handle);
}
