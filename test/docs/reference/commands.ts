/** The generated part of the page on the command line. */
import type { Command, Option } from 'commander'
import { code, entry, sentence } from './markdown.ts'

/** Nearly every command has these, so the page describes them in its own words. */
const COMMON_FLAGS = ['--dir', '--url', '--token', '--ca', '--json']

export function commands(program: Command, byName: Map<string, Command>): string[] {
  const headings = new Map(program.commands.map((command) => [command.name(), command.helpGroup().replace(/:$/, '')]))
  const lines: string[] = []
  const earlier = new Map<string, string[]>()
  for (const [name, command] of byName) {
    const heading = `## ${headings.get(name.split(' ')[0])}`
    if (!lines.includes(heading)) lines.push('', heading, '')

    const flags = command.options.filter(({ long, hidden }) => !hidden && !COMMON_FLAGS.includes(long)).map(flagEntry)
    const onlyGroupsOthers = command.commands.length > 0 && flags.length === 0
    if (onlyGroupsOthers) continue
    const { remark, rest } = withoutRepeats(flags, earlier)
    const title = `- ${formsOf(name, command)
      .map((form) => `**${code(form)}**`)
      .join(', ')}: ${sentence(name, command.description())}`
    lines.push(title + remark, ...rest)
    earlier.set(name, flags)
  }
  return lines
}

/** As the lines of usage in its help, without the flags. */
function formsOf(name: string, command: Command): string[] {
  const lines = `${name} ${command.usage()}`.split(/\n *peerbatch /)
  return lines.map((line) => line.replace(/ \[(options|command)\]/g, ''))
}

/** `plan` has nearly all the flags of `submit`, and need not list them again. */
function withoutRepeats(flags: string[], earlier: Map<string, string[]>): { remark: string; rest: string[] } {
  for (const [name, theirs] of earlier) {
    const lacking = theirs.filter((flag) => !flags.includes(flag))
    if (theirs.length < 4 || lacking.length > theirs.length / 4) continue
    const except = lacking.map((flag) => code(/--[\w-]+/.exec(flag)[0])).join(', ')
    const remark = ` It takes the flags of ${code(name)}${except && `, except ${except}`}.`
    return { remark, rest: flags.filter((flag) => !theirs.includes(flag)) }
  }
  return { remark: '', rest: flags }
}

function flagEntry(option: Option): string {
  const { flags, description, mandatory, argChoices, defaultValue, defaultValueDescription } = option
  const facts = { required: mandatory, choices: argChoices, byDefault: defaultValueDescription ?? defaultValue }
  return `  ${entry(flags, description, facts)}`
}
