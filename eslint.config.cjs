const js = require("@eslint/js");
const globals = require("globals");

const OLDER = "add-view api app attachments controls detail dimensions-view dom filters hits library-view map-view marking projection request schema search-view state";

module.exports = [
  { ignores: [".*/", "assets/web/vendor/", ...OLDER.split(" ").map((name) => `assets/web/${name}.js`)] },
  js.configs.recommended,
  { files: ["assets/web/*.js"], languageOptions: { globals: globals.browser } },
];
