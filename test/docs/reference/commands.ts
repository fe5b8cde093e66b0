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

/** Flags that an earlier command has too are only named, or, as `plan` has nearly all of `submit`'s, not even that. */
function withoutRepeats(flags: string[], earlier: Map<string, string[]>): { remark: string; rest: string[] } {
  const namesOf = (entries: string[]): string => entries.map((flag) => code(/--[\w-]+/.exec(flag)[0])).join(', ')
  for (const [name, theirs] of earlier) {
    const shared = theirs.filter((flag) => flags.includes(flag))
    if (shared.length === 0) continue
    const lacking = theirs.filter((flag) => !shared.includes(flag))
    const remark =
      lacking.length < shared.length
        ? ` It takes the flags of ${code(name)}${lacking.length > 0 ? `, except ${namesOf(lacking)}` : ''}.`
        : ` It takes ${namesOf(shared)} as ${code(name)} does.`
    return { remark, rest: flags.filter((flag) => !shared.includes(flag)) }
  }
  return { remark: '', rest: flags }
}

function flagEntry(option: Option): string {
  const { flags, description, mandatory, argChoices, defaultValue, defaultValueDescription } = option
  const facts = { required: mandatory, choices: argChoices, byDefault: defaultValueDescription ?? defaultValue }
  return `  ${entry(flags, description, facts)}`
}
