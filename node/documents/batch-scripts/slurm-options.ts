/** sbatch's options, read as its getopt does: unique abbreviations, joined letters, and the last of each counts, but mail types add up. */
import { closest, distance } from 'fastest-levenshtein'
import { NotationError } from '../../../protocols/units.ts'
import type { Directive, ScriptRequest } from './request.ts'
import { OPTIONS, type Option } from './slurm-option-table.ts'
import { splitWords } from './words.ts'

/** One of these from outside the script replaces whichever the script has. */
const MEMORY = ['mem', 'mem-per-cpu', 'mem-per-gpu']
const OTHER_NAMES = { cluster: 'clusters', 'tasks-per-node': 'ntasks-per-node', workdir: 'chdir' }

export interface GivenOption extends Option {
  value: string | undefined
  directive: Directive
}

const BY_NAME = new Map(OPTIONS.map((option) => [option.name, option]))
for (const [other, name] of Object.entries(OTHER_NAMES)) BY_NAME.set(other, BY_NAME.get(name) as Option)

/** By full name. All lines make one command line, so a value may stand on the line after its option. */
export function readOptions(directives: Directive[], request: ScriptRequest): Map<string, GivenOption> {
  const given = new Map<string, GivenOption>()
  const mailTypes: GivenOption[] = []
  let waiting: GivenOption | undefined
  for (const directive of directives) {
    request.at(directive, () => {
      for (const word of directive.outside?.words ?? splitWords(directive.text, { escapes: true })) {
        if (waiting) {
          if (word.startsWith('--')) request.at(waiting.directive, () => refuseMissingValue(waiting as Option))
          waiting.value = word
          waiting = undefined
          continue
        }
        for (const [option, value] of optionsIn(word)) {
          if (option.refusal && !(option.name === 'begin' && value === 'now')) {
            throw new NotationError(`--${option.name} is not supported: ${option.refusal}`)
          }
          const read = { ...option, value, directive }
          if (option.name === 'mail-type') mailTypes.push(read)
          if (directive.outside && MEMORY.includes(option.name)) {
            for (const name of MEMORY) if (given.get(name)?.directive !== directive) given.delete(name)
          }
          given.delete(option.name)
          given.set(option.name, read)
          if (option.takes === 'value' && value === undefined) waiting = read
        }
      }
    })
  }
  if (waiting) request.at(waiting.directive, () => refuseMissingValue(waiting as Option))
  const mail = given.get('mail-type')
  const types = new Set(mailTypes.flatMap(({ value = '' }) => value.split(',')))
  if (mail && types.size > 1) mail.value = [...types].filter((type) => !/^none$/i.test(type)).join() || 'NONE'
  return given
}

function refuseMissingValue({ name }: Option): never {
  throw new NotationError(`--${name} needs a value: give one, or remove the option`)
}

function* optionsIn(word: string): Generator<[Option, string | undefined]> {
  if (word === 'hetjob' || word === 'packjob') {
    throw new NotationError('heterogeneous jobs are not supported: ask for the largest part on every node')
  }
  const [, dashes, name = '', value] = /^(--?)([^=]+)(?:=(.*))?$/s.exec(word) ?? []
  if (!dashes) {
    throw new NotationError(`"${word}" is no option: put no spaces around = or in a value, and start a comment with #`)
  }
  if (dashes === '--') {
    const option = longOption(name)
    if (value !== undefined && option.takes === 'nothing') throw new NotationError(`--${option.name} takes no value`)
    yield [option, value]
    return
  }
  // sbatch would read -mem=4G as -m with the value em=4G.
  if (BY_NAME.has(name)) throw new NotationError(`-${name} needs two dashes: write --${name}`)
  for (let at = 1; at < word.length; at++) {
    const option = OPTIONS.find(({ letter }) => letter === word[at])
    if (!option) throw new NotationError(`sbatch has no option -${word[at]}: correct or remove "${word}"`)
    yield [option, option.takes === 'nothing' ? undefined : word.slice(at + 1) || undefined]
    if (option.takes !== 'nothing') return
  }
}

function longOption(typed: string): Option {
  const names = [...BY_NAME.keys()]
  const fitting = new Set(names.flatMap((name) => (name.startsWith(typed) && BY_NAME.get(name)) || []))
  const option = BY_NAME.get(typed) ?? (fitting.size === 1 ? [...fitting][0] : undefined)
  if (option) return option
  if (fitting.size > 1) {
    throw new NotationError(
      `--${typed} is ambiguous: write ${[...fitting].map(({ name }) => `--${name}`).join(' or ')}`,
    )
  }
  const start = typed.slice(0, 40)
  const nearest = closest(start, names)
  const fix = distance(start, nearest) <= 3 ? `did you mean --${nearest}?` : 'remove it'
  throw new NotationError(`unknown option --${typed}: ${fix}`)
}
