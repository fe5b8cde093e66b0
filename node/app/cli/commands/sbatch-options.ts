/** sbatch's own options on submit's command line, so that a wrapper script works with `peerbatch submit` for `sbatch`. */
import { type Command, InvalidArgumentError, Option } from 'commander'
import { InputError } from '../../../base/errors.ts'
import { OPTIONS } from '../../../documents/batch-scripts/slurm-option-table.ts'
import type { SbatchOptions } from '../submission/spec-flags.ts'

/** These would pass for a slip in typing --exclude-site and --inputs. Their letters work. */
const LETTER_ONLY = ['exclude', 'input']
/** Submit has these flags too, and sbatch reads some values that it does not: minutes, MiB, a type of GPU. */
const SBATCH_VALUES = { time: /^(\d+-)?\d+(:\d+)?$/, mem: /^\d+$/, gpus: /^[\w.-]+:\d+$/ }

/** Call once the command has its own flags. The function that it returns gives those options that were typed. */
export function acceptSbatchOptions(command: Command, args: string[]): (script?: string) => SbatchOptions {
  const given: SbatchOptions = { words: [] }
  const flags = new Set<string>()
  for (const { name, letter, takes, refusal } of OPTIONS) {
    const own = command.options.find(({ long }) => long === `--${name}`)
    const long = !own && !LETTER_ONLY.includes(name) && `--${name}`
    const names = [letter && !own?.short && `-${letter}`, long].filter((flag) => typeof flag === 'string')
    if (refusal || names.length === 0) continue
    // Commander would take the script's name for an optional value.
    const option = new Option(names.join(', ') + (takes === 'value' || name === 'nice' ? ' <value>' : '')).hideHelp()
    command.addOption(option).on(`option:${option.name()}`, (value?: string) => {
      given.words.push(value === undefined ? `--${name}` : `--${name}=${value}`)
      given.complaint ??= `${names.at(-1)} is an option of sbatch, and so only for a Slurm script: \`peerbatch submit --help\` has the flags`
    })
    for (const flag of names) flags.add(flag)
  }
  for (const option of command.options) {
    const notation = SBATCH_VALUES[option.name() as keyof typeof SBATCH_VALUES]
    const { parseArg } = option
    if (!notation || !parseArg) continue
    option.argParser((text, previous) => {
      try {
        return parseArg(text, previous)
      } catch (error) {
        if (!(error instanceof InvalidArgumentError && notation.test(text))) throw error
        given.words.push(`${option.long}=${text}`)
        given.complaint ??= `${option.long}: ${error.message}`
        return false
      }
    })
  }

  return (script) => {
    for (const name of Object.keys(SBATCH_VALUES))
      if (command.getOptionValue(name) === false) command.setOptionValue(name, undefined)
    const beforeDashes = args.includes('--') ? args.slice(0, args.indexOf('--')) : args
    const at = beforeDashes.findIndex((word, at) => word === script && !takesValue(command, beforeDashes[at - 1]))
    const late =
      at < 0 ? undefined : beforeDashes.slice(at + 1).find((word) => flags.has(/^--[^=]*|^-./.exec(word)?.[0] ?? ''))
    if (late)
      throw new InputError(
        `${late} follows ${script}: put an option of sbatch before that, and an argument of the script after --`,
      )
    return given
  }
}

function takesValue(command: Command, word: string | undefined): boolean {
  return (
    word !== undefined &&
    command.options.some(({ long, short, required }) => required && (word === long || word === short))
  )
}
