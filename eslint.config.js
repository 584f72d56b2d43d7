import js from "@eslint/js";
import globals from "globals";

const PARSES_HTML = "/^(innerHTML|outerHTML|insertAdjacentHTML|setHTMLUnsafe|createContextualFragment)$/";

export default [
  { ignores: ["target/", "dist/", "**/node_modules/", "**/.venv/"] },
  js.configs.recommended,
  {
    rules: {
      eqeqeq: ["error", "always", { null: "ignore" }],
      "no-unused-vars": ["error", { ignoreRestSiblings: true }],
      "no-var": "error",
      "prefer-const": "error",
      // The names are refused wherever they appear, so that brackets and `Object.assign` are no way round.
      "no-restricted-syntax": [
        "error",
        {
          selector: `Identifier[name=${PARSES_HTML}], Literal[value=${PARSES_HTML}], TemplateElement[value.cooked=${PARSES_HTML}]`,
          message: "Text from a trace must never be parsed as HTML. Build elements with `h` and `fill` from dom.js.",
        },
      ],
    },
  },
  { files: ["crates/server/web/**/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["**/*.cjs"], languageOptions: { globals: globals.node } },
];
