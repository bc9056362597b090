root: true
extends: eslint:recommended
env: {browser: true, es2020: true}
rules:
  max-len: [error, 130]
  no-restricted-properties: [error, {property: innerHTML, message: "Text must stay text."}]
