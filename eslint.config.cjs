const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  js.configs.recommended,
  { ignores: ["internal/console/page/**"], languageOptions: { globals: globals.node } },
  // The console's tests and its benchmark send functions into the page.
  { files: ["internal/console/page/**/*.js", "test/testdata/console/**/*.mjs", "bench/*.mjs"], languageOptions: { globals: globals.browser } },
];
