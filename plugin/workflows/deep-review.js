export const meta = {
  name: 'deep-review',
  description: 'Review files along several dimensions in parallel, then have each finding challenged',
  whenToUse: 'For a thorough review of named files. args: {files: string[], dimensions?: string[], provider?: "codex" | "claude"}, or paths separated by spaces',
  phases: [{ title: 'Review' }, { title: 'Challenge' }],
}

const DEFAULT_DIMENSIONS = [
  'correctness: wrong results, edge cases, and contracts that callers rely on',
  'failure: error paths, concurrency, lost data and leaked resources',
  'security: untrusted input, injection, secrets and permissions',
]
const buildObjectSchema = (properties) => ({
  type: 'object',
  properties,
  required: Object.keys(properties),
  additionalProperties: false,
})
const FINDING_SCHEMA = buildObjectSchema({
  file: { type: 'string' },
  line: { type: 'integer' },
  summary: { type: 'string' },
})
const REVIEW_SCHEMA = buildObjectSchema({ findings: { type: 'array', items: FINDING_SCHEMA } })
const CHALLENGE_SCHEMA = buildObjectSchema({ real: { type: 'boolean' }, reason: { type: 'string' } })

const parseArgs = (text) => (text.startsWith('{') ? JSON.parse(text) : { files: text.split(/\s+/) })
const isStringList = (list) =>
  Array.isArray(list) && list.length > 0 && list.every((item) => item && typeof item === 'string')

const input = typeof args === 'string' ? parseArgs(args.trim()) : args
const { files, dimensions = DEFAULT_DIMENSIONS, provider } = input ?? {}
const isValidProvider = [undefined, 'codex', 'claude'].includes(provider)
if (!isStringList(files) || !isStringList(dimensions) || !isValidProvider) {
  throw new Error('deep-review takes {files: string[], dimensions?: string[], provider?: "codex" | "claude"}')
}

// `parallel` would turn a failed call into null, which looks like a review with no findings.
const failures = []
const callVerifier = (label, schema, prompt) =>
  workflow('twogate:code-verify', { prompt, schema, provider, label }).catch((error) => {
    failures.push(`${label}: ${error.message}`)
    return null
  })

function reviewDimension(dimension) {
  const prompt =
    `Read each of these files whole, and what they call: ${JSON.stringify(files)}\n` +
    `Review them for ${dimension}.\n` +
    'Report every defect that you can point to, with the input or sequence that triggers it. Leave out style.'
  return callVerifier(`review ${dimension.split(':')[0]}`, REVIEW_SCHEMA, prompt)
}

// If the call fails, the returned finding has no `real` field.
async function challengeFinding(finding) {
  const prompt =
    `Another reviewer made this claim: ${JSON.stringify(finding)}\n` +
    'Try to refute it from the code. It is real only if you can trace how it goes wrong.'
  const label = `challenge ${finding.file}:${finding.line}`
  return { ...finding, ...await callVerifier(label, CHALLENGE_SCHEMA, prompt) }
}

phase('Review')
const reviews = await Promise.all(dimensions.map(reviewDimension))

phase('Challenge')
const reportedFindings = reviews.flatMap((review) => review?.findings ?? [])
const findings = await Promise.all(reportedFindings.map(challengeFinding))

const confirmed = findings.filter((finding) => finding.real === true)
const refuted = findings.filter((finding) => finding.real === false)
const unchallenged = findings.filter((finding) => finding.real === undefined)
return { pass: !failures.length && !confirmed.length, confirmed, refuted, unchallenged, failures }
