/** Translates #BSUB directives. docs/reference/directives.md has the table. */
import type { AwaitedJob } from '../../../protocols/job-fields.ts'
import { NotationError } from '../../../protocols/units.ts'
import { badValue, type Directive, namingOption, readCount, type ScriptRequest } from './request.ts'
import { readArray } from './slurm-values.ts'
import { splitWords } from './words.ts'

const TRANSLATED = '-cwd -e -env -eo -gpu -i -J -M -n -nnodes -o -oo -R -r -rn -W -w'.split(' ')
const WITHOUT_EFFECT =
  `-a -alloc_flags -app -B -C -c -csm -D -F -G -g -Jd -k -L -Lp -m -N -Ne -network -P -p -Q -q -S -s -sla -sp -T -U
  -u -ul -v -wa -We -wt -x`.split(/\s+/)
const WITHOUT_VALUE = '-B -N -Ne -r -rn -ul -x'.split(' ')
const REFUSED: [RegExp, string][] = [
  [/^-b$/, 'a job cannot be put off until a time: submit it then, as with at(1)'],
  [/^-Ep?$/, 'put the command in the script'],
  [/^-f$/, 'use `submit --inputs` and `--outputs`'],
  [/^-H$/, 'a job cannot be held: submit it when it may start, or use -w'],
  [/^-(I[psSX]*|XF)$/, 'a task has no terminal: remove the line'],
  [/^-K$/, 'use `submit --wait`'],
  [/^-t$/, 'use `submit --time`, or `--deadline`, which removes no late job'],
]
const CONDITIONS = new Map<string, AwaitedJob['when']>([
  ['done', 'succeeded'],
  ['ended', 'ended'],
  ['exit', 'failed'],
  ['started', 'started'],
])

interface Given {
  option: string
  value: string
  directive: Directive
}

export function readLsf(directives: Directive[], request: ScriptRequest): void {
  const given = directives.flatMap((directive) => request.at(directive, () => optionsIn(directive)))
  const parseOne = <T>(
    { option, value, directive }: Given,
    parse: (value: string, option: string) => T,
    fields: string[],
  ): T => request.at(directive, () => namingOption(option, () => parse(value, option)), ...fields)
  /** Reads the last of these options, which are separated by spaces. */
  const read = <T>(
    options: string,
    parse: (value: string, option: string) => T,
    ...fields: string[]
  ): T | undefined => {
    const last = given.findLast(({ option }) => options.split(' ').includes(option))
    return last && parseOne(last, parse, fields)
  }
  /** Of `NAME=VALUE` in a section such as `rusage[…]`. Several -R add up. */
  const required = <T>(
    section: string,
    name: string,
    parse: (value: string) => T,
    ...fields: string[]
  ): T | undefined => {
    const pattern = new RegExp(`${section} *\\[(?:[^\\]]{0,200}[ ,:])?${name} *= *([^\\] ,:]+)`)
    const last = given.findLast(({ option, value }) => option === '-R' && pattern.test(value))
    return last && parseOne(last, (value) => parse(pattern.exec(value)?.[1] ?? ''), fields)
  }

  read('-J', (text) => readNameAndArray(text, request), 'name', 'array')
  request.timeSeconds = read('-W', readTime, 'timeSeconds')
  request.workdir = read('-cwd', String, 'workdir')
  request.stdin = read('-i', String, 'stdin')
  // LSF would mail the output of a job that names no file. A folder stands for the usual file in it.
  request.stdout = read('-o -oo', String, 'stdout') ?? '.'
  request.stderr = read('-e -eo', String, 'stderr')
  request.append =
    read('-o -oo', (_path, option) => option === '-o') ?? read('-e -eo', (_path, option) => option === '-e')
  request.whenUnreachable = read('-r -rn', (_nothing, option) => (option === '-r' ? 'rerun' : 'wait'))
  request.inherits = 'by default'
  read('-env', (list) => readVariables(list, request), 'env')
  read('-w', (expression) => readDependencies(expression, request), 'after')
  read('-q', (queue) => Object.assign(request.echoed, { LSB_QUEUE: queue }))
  read('-P', (project) => Object.assign(request.echoed, { LSB_PROJECT_NAME: project }))

  const slots = read('-n', (range) => readCount(range.replace(/,\d+$/, '')), 'cpus')
  const perNode = required('span', 'ptile', (text) => (/^\d+$/.test(text) ? readCount(text) : undefined))
  const nodes =
    read('-nnodes', (text) => readCount(text), 'nodes') ?? (slots && perNode ? Math.ceil(slots / perNode) : 1)
  if (nodes > 1) request.nodes = nodes
  request.cpus = slots && Math.ceil(slots / nodes)
  const gpus = read('-gpu', (text) => readCount(/\bnum=([^:/]*)/.exec(text)?.[1] ?? '1', 0), 'gpus')
  request.gpus = gpus ?? required('rusage', 'ngpus_(?:physical|excl_p|shared)', (text) => readCount(text, 0), 'gpus')
  // Where memory counts for the whole job, scripts also select a machine that has as much.
  const isForJob = given.some(({ option, value }) => option === '-R' && /\bmem *>/.test(value))
  request.memory =
    required('rusage', 'mem', (text) => readMemory(text, isForJob ? 'node' : 'cpu', request), 'memoryMiB') ??
    read('-M', (text) => readMemory(text, 'node', request), 'memoryMiB')

  const hasNoEffect = ({ option, value }: Given): boolean =>
    WITHOUT_EFFECT.includes(option) || (option === '-R' && !/rusage|span/.test(value))
  request.warnUnused(
    new Map(
      given
        .filter(hasNoEffect)
        .map(({ option, value, directive }) => [option === '-R' ? `-R ${value}` : option, directive.line]),
    ),
  )
}

function optionsIn(directive: Directive): Given[] {
  const words = splitWords(directive.text, { escapes: false }).reverse()
  const given: Given[] = []
  for (let word = words.pop(); word !== undefined; word = words.pop()) {
    const refusal = REFUSED.find(([pattern]) => pattern.test(word))?.[1]
    if (refusal) throw new NotationError(`${word}: not supported: ${refusal}`)
    // A value may follow a letter with no space, unless the two could be taken for a longer option.
    const [, option = word, joined] = /^(-[A-Za-z])([^A-Za-z].*|(?:rusage|span|select)\[.*)$/s.exec(word) ?? []
    if (!TRANSLATED.includes(option) && !WITHOUT_EFFECT.includes(option)) {
      throw new NotationError(
        `"${word}" is no option of bsub: put a space before a value, quote one that holds spaces, and start a comment with #`,
      )
    }
    const value = WITHOUT_VALUE.includes(option) ? '' : (joined ?? words.pop())
    if (value === undefined) throw new NotationError(`${option}: a value is missing: give it on the same line`)
    given.push({ option, value, directive })
  }
  return given
}

/** As in `fit[1-100:2]%10`. */
function readNameAndArray(text: string, request: ScriptRequest): void {
  const [, name = text, indexes, throttle = ''] = /^([^[]*)\[([^\]]*)\](%\d+)?$/s.exec(text) ?? []
  request.name = name || undefined
  if (indexes !== undefined) request.array = readArray(indexes.replaceAll(' ', '') + throttle)
}

function readTime(text: string): number | undefined {
  const [, hours = '0', minutes] = /^(?:(\d{1,9}):)?(\d{1,9})(?:\/[\w.-]+)?$/.exec(text) ?? []
  if (!minutes) throw badValue(text, 'a time to LSF', 'write MINUTES or HOURS:MINUTES')
  return (Number(hours) * 60 + Number(minutes)) * 60 || undefined
}

/** Each LSF site sets the unit of a bare number, and whether memory counts for a slot or the job. */
function readMemory(text: string, likely: 'node' | 'cpu', request: ScriptRequest): ScriptRequest['memory'] {
  const [, number, written, scope] = /^(\d{1,12}(?:\.\d+)?)(?:([KMGT])B?)?!?(?:\/(job|host|task))?$/i.exec(text) ?? []
  if (!number) throw badValue(text, 'a size to LSF', 'write a number with MB or GB, as in 4GB')
  const unit = written?.toUpperCase() ?? (Number(number) <= 128 ? 'G' : Number(number) < 1_000_000 ? 'M' : 'K')
  const per = scope ? (scope === 'task' ? 'cpu' : 'node') : likely
  if (!written || (!scope && (request.cpus ?? 1) > 1)) {
    const taken = `${number} ${unit}B for each ${per === 'cpu' ? 'slot' : 'machine'}`
    request.warn(`LSF sites differ, and ${text} is taken for ${taken}: if that is wrong, give \`submit --mem\``)
  }
  return { sizeMiB: Math.ceil(Number(number) * 1024 ** ('KMGT'.indexOf(unit) - 1)), per }
}

function readVariables(list: string, request: ScriptRequest): void {
  const items = (list.match(/(?:[^,']|'[^']*')+/g) ?? []).map((item) => item.trim())
  request.inherits = items.includes('all') ? 'as asked' : 'no'
  for (const item of items)
    if (item !== 'all' && item !== 'none') request.export(item.replace(/^(\w+=)'(.*)'$/s, '$1$2'))
}

/** A name stands for the unfinished jobs that have it, so only their end can be waited for. */
function readDependencies(expression: string, request: ScriptRequest): void {
  for (const term of expression.split('&&').map((text) => text.trim())) {
    const [, type = 'done', job = term] = /^(\w+)\( *["']?([^()"', ]+)["']? *\)$/.exec(term) ?? []
    const when = CONDITIONS.get(type)
    const [, id, eachTask] = /^(\d+)(\[\*\])?$/.exec(job) ?? []
    if (when && id) request.await(id, when, eachTask ? true : undefined)
    else if (when === 'ended') request.afterNames.push(job.replace(/\[\*\]$/, '[]'))
    else
      throw new NotationError(
        `"${term}" is not supported: write done(ID), exit(ID), started(ID), ended(ID) or ended(NAME), joined by &&`,
      )
  }
}
