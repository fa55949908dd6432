import { createRequire } from 'node:module'
import { wrapInFunction } from './runtime.mjs'

// Unlike `import`, `require` looks in NODE_PATH, where run.sh installs it.
const { configs } = createRequire(import.meta.url)('@eslint/js')
const declareGlobals = (...names) => ({
  globals: Object.fromEntries(names.map((name) => [name, 'readonly'])),
})

export default [
  configs.recommended,
  { files: ['test/*.mjs'], languageOptions: declareGlobals('URL') },
  {
    files: ['workflows/*.js'],
    languageOptions: declareGlobals('args', 'agent', 'workflow', 'phase'),
    processor: {
      preprocess: (source) => [wrapInFunction(source)],
      postprocess: (messages) => messages.flat(),
    },
  },
]
