import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/.orefine/", "**/target/"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.worker }, rules: { eqeqeq: "error", "prefer-const": "error" } },
  { files: ["**/build.js"], languageOptions: { globals: globals.node } },
];
