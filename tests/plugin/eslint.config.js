import js from "@eslint/js";

export default [
  js.configs.recommended,
  {
    languageOptions: {
      globals: { console: "readonly", process: "readonly", setInterval: "readonly", clearInterval: "readonly" },
    },
    rules: {
      eqeqeq: "error",
      "prefer-const": "error",
      "no-restricted-syntax": [
        "error",
        { selector: "ImportDeclaration, ImportExpression", message: "The plugin is installed as one file." },
      ],
    },
  },
];
