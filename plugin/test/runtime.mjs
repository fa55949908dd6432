// Runs a workflow as Claude Code does: as the body of an async function, with no host globals.
import { readFileSync } from 'node:fs'
import vm from 'node:vm'

export const WORKFLOW_DIRECTORY = new URL('../workflows/', import.meta.url)
export const readSource = (name) => readFileSync(new URL(`${name}.js`, WORKFLOW_DIRECTORY), 'utf8')
export const wrapInFunction = (source) =>
  `(async () => { ${source.replace(/^export const meta =/, 'void')}\n})`

// Returns the part of the source that code-verify.js and validate.js have in common.
export const readRelaySource = (name) => readSource(name).match(/^\/\/ Workflows cannot import.*/ms)[0]

export const computeChecksum = vm.runInNewContext(`${readRelaySource('code-verify')}; computeChecksum`)

const cloneJson = (value) => (value === undefined ? value : JSON.parse(JSON.stringify(value)))

export async function runWorkflow(name, args, agent, isNested = false) {
  const globals = {
    args,
    agent: async (prompt, options) => cloneJson(await agent(prompt.replace(/^/gm, '  '), options)),
    async workflow(childName, childArgs) {
      if (isNested) throw new Error('workflows nest one level deep')
      if (!childName.startsWith('twogate:')) throw new Error(`no workflow ${childName}`)
      return runWorkflow(childName.slice('twogate:'.length), cloneJson(childArgs), agent, true)
    },
    phase() {},
  }
  return cloneJson(await vm.runInNewContext(wrapInFunction(readSource(name)), globals)())
}

// Creates a mock bridge agent whose tool returns `callTool(request)`. The functions in `tamper`
// simulate a model that modifies the request or the outcome.
export function createBridge(callTool, tamper = {}) {
  const agent = (prompt, { agentType }) => {
    const { checksum, ...request } = JSON.parse(prompt.split('\n').at(-1))
    agent.calls.push({ agentType, request, hasValidChecksum: checksum === computeChecksum(request) })
    const toolRequest = tamper.request?.(request) ?? request
    const outcome = callTool(toolRequest)
    return {
      outcome: tamper.outcome?.(outcome) ?? outcome,
      checksum: computeChecksum([toolRequest, outcome]),
    }
  }
  agent.calls = []
  return agent
}
