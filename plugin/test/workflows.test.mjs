import assert from 'node:assert/strict'
import { readdirSync } from 'node:fs'
import test from 'node:test'
import vm from 'node:vm'
import {
  WORKFLOW_DIRECTORY,
  computeChecksum,
  createBridge,
  readRelaySource,
  readSource,
  runWorkflow,
  wrapInFunction,
} from './runtime.mjs'

const REQUEST = { prompt: 'Is it\n  sound?\u2028', schema: { type: 'object' } }
const createPassingOutcome = () => ({ result: { pass: true, score: 1 } })

test('every workflow parses, and starts with a literal meta object that has its name', () => {
  for (const name of readdirSync(WORKFLOW_DIRECTORY).map((file) => file.replace(/\.js$/, ''))) {
    new vm.Script(wrapInFunction(readSource(name)), { filename: name })
    assert.equal(vm.runInNewContext(`(${readSource(name).match(/^export const meta = (\{.*?\n\})/s)[1]})`).name, name)
  }
})

test('both copies of the relay code are identical', () => {
  assert.equal(readRelaySource('validate'), readRelaySource('code-verify'))
})

test('computeChecksum matches the checksum of the binary', () => {
  assert.equal(computeChecksum(JSON.parse('{"\\uffff": [1.0, -0.0, 1e21, 0.1], "😀": null, "a": "é\\n", "": true}')), 'a953c79a2ec95acd')
})

test('a request reaches the tool unchanged, as an object or as JSON', async () => {
  for (const args of [REQUEST, JSON.stringify(REQUEST), { ...REQUEST, provider: null }]) {
    const agent = createBridge(createPassingOutcome)
    assert.deepEqual(await runWorkflow('code-verify', args, agent), createPassingOutcome().result)
    assert.deepEqual(agent.calls, [{ agentType: 'twogate:bridge', request: REQUEST, hasValidChecksum: true }])
  }
})

test('provider both makes one call, and the result may be any JSON value', async () => {
  for (const result of [{ codex: 1, claude: 2 }, null, false, []]) {
    const agent = createBridge(() => ({ result }))
    assert.deepEqual(await runWorkflow('code-verify', { ...REQUEST, provider: 'both' }, agent), result)
    assert.deepEqual(agent.calls.map((call) => call.request.provider), ['both'])
  }
})

test('invalid arguments throw before any agent starts', async () => {
  const agent = createBridge(createPassingOutcome)
  for (const args of [undefined, 'prose', { ...REQUEST, prompt: ' ' }, { ...REQUEST, schema: [] }, { ...REQUEST, model: 'x' }]) {
    await assert.rejects(runWorkflow('code-verify', args, agent), /code-verify takes/)
  }
  await assert.rejects(runWorkflow('code-verify', { ...REQUEST, provider: 'auto' }, agent), /must be codex, claude or both/)
  for (const args of ['main', { skip: 'codex' }, { bsae: 'main' }, { staged: 'yes' }, { receipt: true }, []]) {
    await assert.rejects(runWorkflow('validate', args, agent), /validate takes/)
  }
  for (const args of ['', { files: [] }, { files: ['a'], provider: 'both' }]) {
    await assert.rejects(runWorkflow('deep-review', args, agent), /deep-review takes/)
  }
  assert.deepEqual(agent.calls, [])
})

test('a provider failure throws without a retry', async () => {
  const agent = createBridge(() => ({ error: 'codex failed: 401', hint: 'log in' }))
  await assert.rejects(runWorkflow('code-verify', REQUEST, agent), /codex failed: 401 \(log in\)/)
  assert.equal(agent.calls.length, 1)
})

test('a failed or tampering bridge throws an error that names the provider', async () => {
  for (const [agent, expectedReason] of [
    [() => null, /returned no response/],
    [() => { throw new Error('no structured output') }, /returned no response: no structured output/],
    [() => ({ outcome: { error: 'no such tool' }, checksum: '' }), /could not reach twogate.*no such tool/],
    [(prompt) => ({ outcome: createPassingOutcome(), checksum: JSON.parse(prompt.split('\n')[1]).checksum }), /made up/],
    [createBridge(createPassingOutcome, { request: (request) => ({ ...request, provider: 'codex' }) }), /changed the request/],
    [createBridge(createPassingOutcome, { outcome: () => ({ result: { pass: 'true', score: 1 } }) }), /changed or made up/],
    [createBridge(() => ({ error: 'dead', hint: '' }), { outcome: createPassingOutcome }), /made up/],
  ]) {
    await assert.rejects(runWorkflow('code-verify', { ...REQUEST, provider: 'claude' }, agent), new RegExp(`claude failed: .*${expectedReason.source}`))
  }
})

test('reordered keys pass the checksum', async () => {
  const agent = createBridge(createPassingOutcome, { outcome: () => ({ result: { score: 1, pass: true } }) })
  assert.deepEqual(await runWorkflow('code-verify', REQUEST, agent), createPassingOutcome().result)
})

test('validate works as a child workflow', async () => {
  const options = { revision: 'a..b', message: 'Fix it', provider: 'codex', no_cache: true, format: 'sarif', pathspecs: ['src'] }
  const cases = [[undefined, {}], ['', {}], ['{"skip": ["codex"]}', { skip: ['codex'] }], [{ ...options, base: null }, options]]
  for (const [args, request] of cases) {
    const agent = createBridge(createPassingOutcome)
    assert.deepEqual(await runWorkflow('validate', args, agent, true), createPassingOutcome().result)
    assert.deepEqual(agent.calls, [{ agentType: 'twogate:validate-bridge', request, hasValidChecksum: true }])
  }
})

test('deep-review challenges every finding, and reports every failure', async () => {
  const createFinding = (line) => ({ file: 'a.rs', line, summary: 'wrong' })
  const failure = { error: 'codex failed: 500', hint: 'try again' }
  const agent = createBridge(({ label }) => ({
    'review correctness': { result: { findings: [1, 2, 3].map(createFinding) } },
    'review security': { result: { findings: [] } },
    'challenge a.rs:1': { result: { real: true, reason: 'traced' } },
    'challenge a.rs:2': { result: { real: false, reason: 'guarded' } },
  })[label] ?? failure)
  assert.deepEqual(await runWorkflow('deep-review', 'a.rs b.rs', agent), {
    pass: false,
    confirmed: [{ ...createFinding(1), real: true, reason: 'traced' }],
    refuted: [{ ...createFinding(2), real: false, reason: 'guarded' }],
    unchallenged: [createFinding(3)],
    failures: ['review failure: codex failed: 500 (try again)', 'challenge a.rs:3: codex failed: 500 (try again)'],
  })
  assert.equal((await runWorkflow('deep-review', 'a.rs', createBridge(() => failure))).pass, false)
  assert.equal((await runWorkflow('deep-review', 'a.rs', createBridge(() => ({ result: { findings: [] } })))).pass, true)
})
