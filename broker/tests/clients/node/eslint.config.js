const { configs } = require("@eslint/js");

const globals = { console: "readonly", performance: "readonly", process: "readonly" };

module.exports = [configs.recommended, { languageOptions: { sourceType: "commonjs", globals } }];
