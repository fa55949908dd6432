export const meta = {
  name: 'validate',
  description: 'Review the branch and working tree with Codex and Claude at once, and run the configured checks',
  whenToUse: 'Before a commit or a pull request, alone or from another workflow. args: {revision?, base?, staged?, message?, provider?, skip?: [STAGE], no_cache?, format?, pathspecs?: [PATHSPEC]}',
}

const ARGUMENT_TYPES = {
  revision: 'string',
  base: 'string',
  staged: 'boolean',
  message: 'string',
  provider: 'string',
  skip: 'string[]',
  no_cache: 'boolean',
  format: 'string',
  pathspecs: 'string[]',
}
const signature = Object.entries(ARGUMENT_TYPES).map(([name, type]) => `${name}?: ${type}`).join(', ')
const USAGE = `validate takes {${signature}}, as an object or as JSON`
let input
try {
  input = typeof args === 'string' ? JSON.parse(args.trim() || '{}') : args
} catch (cause) {
  throw new Error(USAGE, { cause })
}
const getType = (value) => (Array.isArray(value) ? 'string[]' : typeof value)
const entries = Object.entries(input ?? {}).filter(([, value]) => value !== null && value !== undefined)
const hasValidTypes = entries.every(([name, value]) => ARGUMENT_TYPES[name] === getType(value))
if (getType(input ?? {}) !== 'object' || !hasValidTypes) throw new Error(USAGE)
const request = Object.fromEntries(entries)
// Workflows nest only one level deep. If this one called code-verify, no workflow could call it.
return await relayRequest('twogate:validate-bridge', request, 'validate', 'validate')

// Workflows cannot import, so the rest of this file is identical in code-verify.js and validate.js.
// A test enforces that.

// Makes the agent `agentType` call its tool with `request`. Returns the result only if the checksum
// shows that the agent modified neither the request nor the result.
async function relayRequest(agentType, request, label, operationName) {
  const schema = {
    type: 'object',
    properties: { outcome: { type: 'object' }, checksum: { type: 'string' } },
    required: ['outcome', 'checksum'],
  }
  const createError = (reason) => new Error(`${operationName} failed: ${reason}`)
  const escapeCharacter = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`
  // Claude Code indents each line of an agent's prompt, so the request must be a single line.
  const requestLine = JSON.stringify({ ...request, checksum: computeChecksum(request) })
    .replace(/[\u0085\u2028\u2029]/g, escapeCharacter)
  const prompt = `Relay this request:\n${requestLine}`
  const response = await agent(prompt, { agentType, label, schema }).catch((error) => {
    throw createError(`the bridge returned no response: ${error.message}`)
  })
  if (!response?.outcome) throw createError('the bridge returned no response')
  const { outcome } = response
  if (response.checksum !== computeChecksum([request, outcome])) {
    throw createError(outcome.error
      ? `the bridge could not reach twogate (run \`twogate doctor\`): ${outcome.error}`
      : 'the bridge changed the request, or changed or made up the answer')
  }
  if ('error' in outcome) throw new Error(`${outcome.error} (${outcome.hint})`)
  return outcome.result
}

// Computes 64-bit FNV-1a over the UTF-16 code units of the canonical encoding of `value`.
function computeChecksum(value) {
  const text = encodeCanonical(JSON.parse(JSON.stringify(value)))
  let hash = 0xcbf29ce484222325n
  for (let index = 0; index < text.length; index++) {
    hash = BigInt.asUintN(64, (hash ^ BigInt(text.charCodeAt(index))) * 0x100000001b3n)
  }
  return hash.toString(16).padStart(16, '0')
}

// The encoding does not depend on key order or number formatting.
function encodeCanonical(value) {
  if (typeof value === 'string') return `s${value.length}:${value}`
  if (typeof value === 'number') return `n${new BigUint64Array(Float64Array.of(value).buffer)[0]};`
  if (Array.isArray(value)) return `[${value.map(encodeCanonical).join('')}]`
  if (value && typeof value === 'object') {
    const encodeEntry = (key) => encodeCanonical(key) + encodeCanonical(value[key])
    return `{${Object.keys(value).sort().map(encodeEntry).join('')}}`
  }
  return String(value)
}
