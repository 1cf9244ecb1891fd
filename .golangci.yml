version: "2"
linters:
  default: standard
  enable: [errorlint, gocritic, misspell, revive, unconvert, unparam]
  settings:
    misspell:
      ignore-rules: [cancelled, rela]
  exclusions:
    presets: [std-error-handling]
    rules:
      # The interface follows the field's names: CompareAndSwap(old, new).
      - linters: [revive]
        text: "redefines-builtin-id: redefinition of the built-in function new"
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
