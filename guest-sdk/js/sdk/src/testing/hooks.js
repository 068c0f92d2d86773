// Has Node take the stand-in's services for each interface of the contract.

/** @type {import("node:module").ResolveHook} */
export function resolve(specifier, context, next) {
  const isOfHost = specifier.startsWith("orefine:plugin/");
  return next(isOfHost ? new URL("services.js", import.meta.url).href : specifier, context);
}
