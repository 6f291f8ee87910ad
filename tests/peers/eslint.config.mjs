import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { files: ["tests/**", "examples/**"], languageOptions: { globals: globals.node } },
  { files: ["crates/**"], languageOptions: { globals: globals.browser } },
  { files: ["crates/gateway/src/web/page/*"], languageOptions: { sourceType: "script" } },
  { files: ["crates/demo/**"], languageOptions: { sourceType: "script" } },
];
