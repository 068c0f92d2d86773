// Builds the JavaScript plugin in the current folder into the file named. `orefine plugin build` runs this.

import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { SourceMap } from "node:module";
import path from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

import * as esbuild from "esbuild";

const SDK = path.dirname(fileURLToPath(import.meta.url));
const JCO = fileURLToPath(new URL("jco.js", import.meta.resolve("@bytecodealliance/jco")));
const WORK = path.resolve(".orefine", "js");
const SOURCE = existsSync("plugin.ts") ? "./plugin.ts" : "./plugin.js";

/** @satisfies {esbuild.BuildOptions} */
const BUNDLING = {
  bundle: true,
  format: "esm",
  platform: "browser",
  target: "es2022",
  write: false,
  logLevel: "silent",
};

/** The compiler needs the exports before it runs any code, so the module is first loaded here, with no host behind it. */
async function findWorld() {
  /** @type {esbuild.Plugin} */
  const noHost = {
    name: "no-host",
    setup(build) {
      build.onResolve({ filter: /^orefine:/ }, ({ path }) => ({ path, namespace: "no-host" }));
      build.onLoad({ filter: /./, namespace: "no-host" }, () => ({ contents: "" }));
    },
  };
  const probe = path.join(WORK, "probe.mjs");
  await esbuild.build({
    ...BUNDLING,
    entryPoints: [SOURCE],
    plugins: [noHost],
    outfile: probe,
    sourcemap: true,
    write: true,
  });
  process.setSourceMapsEnabled(true);
  const { rows, lobs } = (await import(pathToFileURL(probe).href)).default ?? {};
  if (!rows && !lobs)
    throw `${SOURCE} must \`export default definePlugin({ rows })\`, with \`rows\`, \`lobs\` or both.`;
  return rows && lobs ? "row-and-lob-plugin" : rows ? "row-plugin" : "lob-plugin";
}

/** One module, which carries the places that its errors will name. */
async function bundle() {
  const { name = "", version = "", description = "" } = JSON.parse(await readFile("package.json", "utf8"));
  const contents = `
    import plugin from ${JSON.stringify(SOURCE)};
    import { exportsOf } from ${JSON.stringify(path.join(SDK, "src", "runtime.js"))};
    export const { lifecycle, rows, lobs } = exportsOf(plugin, ${JSON.stringify({ name, version, description })});`;
  const {
    outputFiles: [map, code],
  } = await esbuild.build({
    ...BUNDLING,
    stdin: { contents, resolveDir: ".", sourcefile: ".orefine/entry.js" },
    external: ["orefine:*"],
    outfile: "bundle.js",
    sourcemap: "external",
  });
  return `${code.text}\nglobalThis.orefinePlaces = ${JSON.stringify(authorsPlaces(code.text, map.text))};\n`;
}

/**
 * @param {string} code
 * @param {string} mapText
 */
function authorsPlaces(code, mapText) {
  const map = new SourceMap(JSON.parse(mapText));
  const places = code.split("\n").flatMap((text, line) => {
    const entry = map.findEntry(line, text.length);
    const isAuthors = "originalSource" in entry && !/(^|\/)(\.orefine|node_modules)\//.test(entry.originalSource);
    return isAuthors && entry.generatedLine === line
      ? [[line + 1, `${entry.originalSource}:${entry.originalLine + 1}`]]
      : [];
  });
  return Object.fromEntries(places);
}

/** @param {string} output */
async function build(output) {
  await mkdir(WORK, { recursive: true });
  const worldName = await findWorld();
  const sourcePath = path.join(WORK, "bundle.js");
  await writeFile(sourcePath, await bundle());
  const contract = ["--wit", path.join(SDK, "wit"), "--world-name", worldName];
  // The engine's own `fetch` would need `wasi:http`, which the host does not offer.
  const options = [...contract, "--disable", "http", "fetch-event", "--out", output];
  const { status } = spawnSync(process.execPath, [JCO, "componentize", sourcePath, ...options], {
    stdio: ["ignore", "ignore", "inherit"],
  });
  if (status !== 0) throw "jco could not compile the bundle.";
}

try {
  await build(process.argv[2]);
} catch (error) {
  const { errors } = /** @type {Partial<esbuild.BuildFailure>} */ (error);
  console.error(errors ? (await esbuild.formatMessages(errors, { kind: "error" })).join("") : error);
  process.exitCode = 1;
}
