export const meta = {
  name: 'code-verify',
  description: 'Ask the read-only verifier one question on Codex, Claude or both, and get JSON that fits a schema',
  whenToUse: 'For any structured code verification. args: {prompt, schema, provider?: "codex" | "claude" | "both", label?}',
}

const usage = 'code-verify takes {prompt: string, schema: object, provider?, label?}, as an object or as JSON'
let input
try {
  input = typeof args === 'string' ? JSON.parse(args) : args
} catch (cause) {
  throw new Error(usage, { cause })
}
const { prompt, schema, provider, label, ...unknown } = input ?? {}
if (typeof prompt !== 'string' || !prompt.trim() || !schema || typeof schema !== 'object' || Array.isArray(schema)) {
  throw new Error(usage)
}
if (Object.keys(unknown).length) throw new Error(`${usage}, and no ${Object.keys(unknown).join(' or ')}`)
if (![undefined, null, 'codex', 'claude', 'both'].includes(provider)) {
  throw new Error(`provider must be codex, claude or both, not ${JSON.stringify(provider)}`)
}
const who = provider === 'both' ? 'codex and claude' : provider ?? 'codex (or CL_PROVIDER)'
return await relay('twogate:bridge', { prompt, schema, provider: provider ?? undefined, label: label ?? undefined }, label ?? 'verify', who)

// Workflows cannot import, so from here on code-verify.js and validate.js are the same. A test holds them to it.

// Has `agentType` call its tool, and returns the result only if neither it nor the request was changed on the way.
async function relay(agentType, request, label, who) {
  const schema = {
    type: 'object',
    properties: { outcome: { type: 'object' }, checksum: { type: 'string' } },
    required: ['outcome', 'checksum'],
  }
  // An agent's prompt is indented line by line, so the request travels on one.
  const line = JSON.stringify({ ...request, checksum: checksum(request) })
    .replace(/[\u0085\u2028\u2029]/g, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`)
  const broken = (why) => new Error(`${who} failed: ${why}`)
  const reply = await agent(`Relay this request:\n${line}`, { agentType, label, schema }).catch((error) => {
    throw broken(`the bridge gave no answer: ${error.message}`)
  })
  if (!reply?.outcome) throw broken('the bridge gave no answer')
  const { outcome } = reply
  if (reply.checksum !== checksum([request, outcome])) {
    throw broken(outcome.error
      ? `the bridge could not reach twogate (run \`twogate doctor\`): ${outcome.error}`
      : 'the bridge changed the request, or changed or made up the answer')
  }
  if ('error' in outcome) throw new Error(`${outcome.error} (${outcome.hint})`)
  return outcome.result
}

// 64-bit FNV-1a over UTF-16 code units, of a form that key order and number spelling cannot change.
function checksum(value) {
  const canonical = (v) => {
    if (typeof v === 'string') return `s${v.length}:${v}`
    if (typeof v === 'number') return `n${new BigUint64Array(Float64Array.of(v).buffer)[0]};`
    if (Array.isArray(v)) return `[${v.map(canonical).join('')}]`
    if (v && typeof v === 'object') return `{${Object.keys(v).sort().map((k) => canonical(k) + canonical(v[k])).join('')}}`
    return String(v)
  }
  const text = canonical(JSON.parse(JSON.stringify(value)))
  let hash = 0xcbf29ce484222325n
  for (let i = 0; i < text.length; i++) hash = BigInt.asUintN(64, (hash ^ BigInt(text.charCodeAt(i))) * 0x100000001b3n)
  return hash.toString(16).padStart(16, '0')
}
