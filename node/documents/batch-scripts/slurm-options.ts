/** sbatch's options, read as its getopt does: unique abbreviations, joined letters, and the last of each counts. */
import { closest, distance } from 'fastest-levenshtein'
import { NotationError } from '../../../protocols/units.ts'
import type { Directive, ScriptRequest } from './request.ts'
import { splitWords } from './words.ts'

/** Each is `name`, `name=` if it needs a value or `name?` if it may have one, and then its letter. */
const TRANSLATED = `
  array=a chdir=D cpus-per-gpu= cpus-per-task=c dependency=d error=e export= gpus=G gpus-per-node= gpus-per-socket=
  gpus-per-task= gres= input=i job-name=J mem= mem-per-cpu= mem-per-gpu= mincpus= no-requeue nodes=N ntasks=n
  ntasks-per-gpu= ntasks-per-node= open-mode= output=o requeue? time=t tmp=`
/** They ask for what submit does anyway. */
const IMPLIED = 'ignore-pbs parsable quiet/Q verbose/v'
const KEPT = `
  account=A acctg-freq= batch= bb= bbf= cluster-constraint= comment= consolidate-segments constraint=C contiguous
  core-spec=S cores-per-socket= cpu-freq= delay-boot= distribution=m exclude=x exclusive? extra= extra-node-info=B
  get-user-env? gpu-bind= gpu-freq= gres-flags= hint= kill-on-invalid-dep= licenses=L mail-type= mail-user= mcs-label=
  mem-bind= network= nice? no-kill?k nodefile=F nodelist=w ntasks-per-core= ntasks-per-socket= oom-kill-step?
  overcommit/O oversubscribe/s partition=p power= prefer= priority= profile= propagate? qos=q reboot reservation=
  resources= resv-ports? segment= signal= sockets-per-node= spread-job spread-segments stepmgr switches= thread-spec=
  threads-per-core= time-min= tres-bind= use-min-nodes wait-all-nodes= wckey=`
const REFUSED: Record<string, string> = {
  'begin=b': 'a job cannot be put off until a time: submit it then, as with at(1)',
  'clusters=M': 'a site fronts one cluster: remove the line, and choose with `submit --site`',
  'container= container-id=': 'no container would be started: start it in the script',
  'deadline=': "Slurm's deadline removes a late job and peerbatch's does not: if that will do, use `submit --deadline`",
  'export-file=': 'name the variables with --export, or with `submit --env`',
  'gid= uid=': "a job runs under its user's account: remove the line",
  'help/h usage version/V': 'with it sbatch submits nothing: remove the line',
  'hold/H': 'a job cannot be held: submit it when it may start, or use --dependency',
  'test-only': 'use `submit --dry-run` or `peerbatch plan`',
  'tres-per-task=': 'use --cpus-per-task and --gpus-per-task',
  'wait/W': 'use `submit --wait`',
  'wrap=': 'put the command in the script',
}
const OTHER_NAMES = { cluster: 'clusters', 'tasks-per-node': 'ntasks-per-node', workdir: 'chdir' }

interface Option {
  name: string
  letter: string | undefined
  takes: 'value' | 'optional value' | 'nothing'
  isKept?: boolean
  refusal?: string
}

export interface GivenOption extends Option {
  value: string | undefined
  directive: Directive
}

const OPTIONS = [
  ...declare(`${TRANSLATED} ${IMPLIED}`, {}),
  ...declare(KEPT, { isKept: true }),
  ...Object.entries(REFUSED).flatMap(([names, refusal]) => declare(names, { refusal })),
]
const BY_NAME = new Map(OPTIONS.map((option) => [option.name, option]))
for (const [other, name] of Object.entries(OTHER_NAMES)) BY_NAME.set(other, BY_NAME.get(name) as Option)

function declare(list: string, treatment: Pick<Option, 'isKept' | 'refusal'>): Option[] {
  return [...list.matchAll(/([a-z-]+)([=?/]?)(\w?)/g)].map(([, name = '', mark, letter]) => ({
    name,
    letter: letter || undefined,
    takes: mark === '=' ? 'value' : mark === '?' ? 'optional value' : 'nothing',
    ...treatment,
  }))
}

/** By full name. All lines make one command line, so a value may stand on the line after its option. */
export function readOptions(directives: Directive[], request: ScriptRequest): Map<string, GivenOption> {
  const given = new Map<string, GivenOption>()
  let waiting: GivenOption | undefined
  for (const directive of directives) {
    request.at(directive, () => {
      for (const word of splitWords(directive.text, { escapes: true })) {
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
          given.delete(option.name)
          given.set(option.name, read)
          if (option.takes === 'value' && value === undefined) waiting = read
        }
      }
    })
  }
  if (waiting) request.at(waiting.directive, () => refuseMissingValue(waiting as Option))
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
