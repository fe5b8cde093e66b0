/** The command lines of the manual and of --help pass the real parsers. */
import type { Command } from 'commander'
import { expect, test, vi } from 'vitest'
import { createProgram } from '../../node/app/cli/program.ts'
import { loadCommands } from './all-commands.ts'
import { blocksIn, PAGES } from './manual.ts'

vi.mock('../../node/app/cli/exit.ts', { spy: true })
const { EXECUTABLES, COMMANDS } = await loadCommands()

/** The arguments of each call in a shell's text. Brackets around what is optional are dropped. */
function callsIn(text: string) {
  const calls = text.replaceAll('\\\n', ' ').matchAll(/(?:^ *|\$ |\$\(|sudo )peerbatch (.*)/gm)
  return [...calls].map(([, rest]) => {
    const words = rest.match(/(?:'[^']*'|"[^"]*"|[^\s'")])+|\)/g)
    const end = words.findIndex((word) => /^([#|&)]|\d?>)/.test(word))
    return words.slice(0, end < 0 ? undefined : end).map((word) => word.replace(/^['"[]|['"\]]$/g, ''))
  })
}

/** Parses, and runs nothing. */
async function complaintAbout(args: string[]) {
  const executable = EXECUTABLES[args[0]]
  const program = executable ?? createProgram(args)
  const disarm = (command: Command) => {
    command.exitOverride().configureOutput({ writeOut() {}, writeErr() {} })
    if (command !== program || command.commands.length === 0) command.action(() => {})
    command.commands.forEach(disarm)
  }
  disarm(program)
  try {
    await program.parseAsync(executable ? args.slice(1) : args, { from: 'user' })
    return []
  } catch (error) {
    return error.exitCode === 0 ? [] : [`peerbatch ${args.join(' ')}: ${error.message}`]
  }
}

async function complaintsAbout(texts: string[]) {
  vi.stubEnv('PEERBATCH_DIR', 'lab')
  const calls = texts.flatMap(callsIn)
  expect(calls.length).toBeGreaterThan(40)
  const complaints = []
  for (const args of calls) complaints.push(...(await complaintAbout(args)))
  return complaints
}

function examplesOf(command: Command) {
  let help = ''
  command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp()
  return help.split(/^Examples?:$/m)[1] ?? ''
}

test("the manual's command lines parse", async () => {
  expect(await complaintsAbout(blocksIn('sh', 'console').map(({ code }) => code))).toEqual([])
})

test.each(['jobs --colour', 'wait JOB --timeout 90', 'testnet upp', 'simulate trace log.swf'])(
  'a wrong line would not: %s',
  async (line) => expect(await complaintAbout(line.split(' '))).toHaveLength(1),
)

test('every command has an example that parses', async () => {
  const examples = [...COMMANDS].map(([name, command]) => ({ name, text: examplesOf(command) }))
  expect(examples.filter(({ text }) => !text.includes('peerbatch'))).toEqual([])
  expect(await complaintsAbout(examples.map(({ text }) => text))).toEqual([])
})

test('a command that a sentence names exists, with its flags', () => {
  const isWrong = (span: string) => {
    const words = span.split(' -- ')[0].split(' ').slice(1)
    const command = [3, 2, 1].map((count) => COMMANDS.get(words.slice(0, count).join(' '))).find(Boolean)
    const flags = words.flatMap((word) => word.match(/--[a-z-]+/) ?? [])
    return !command || flags.some((flag) => flag !== '--help' && !command.options.some(({ long }) => long === flag))
  }
  const named = PAGES.flatMap(({ spans }) => spans.filter((span) => /^peerbatch [a-z]/.test(span)))
  expect(named.filter(isWrong)).toEqual([])
})
