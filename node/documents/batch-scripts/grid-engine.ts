/** Translates #$ directives. docs/reference/directives.md has the table. */
import { parseArray } from '../../../protocols/array-notation.ts'
import { JobId } from '../../../protocols/ids.ts'
import { NotationError } from '../../../protocols/units.ts'
import { readResource } from './grid-engine-resources.ts'
import { badValue, type Directive, namingOption, readCount, type ScriptRequest } from './request.ts'
import { splitWords } from './words.ts'

/** Options that are passed on to the home's Grid Engine, with how many values each takes. */
const KEPT = new Map([
  ...['-notify'].map((option) => [option, 0] as const),
  ...'-A -ac -ar -binding -c -ckpt -dc -dl -jc -js -jsv -M -m -masterq -ot -P -p -par -q -R -sc -w'
    .split(' ')
    .map((option) => [option, 1] as const),
  ...['-adds', '-mods'].map((option) => [option, 3] as const),
])
/** Those that take yes or no are refused only for the answer that is named. */
const REFUSED = new Map([
  ['-@', 'copy the options from that file into the script'],
  ['-a', 'a job cannot be put off until a time: submit it then, as with at(1)'],
  ['-b y', 'this is a script: remove the line, or use `submit -- COMMAND`'],
  ['-C', 'directives start with #$: remove the line'],
  ['-clear', 'remove it, with the directives that it should undo'],
  ['-h', 'a job cannot be held: submit it when it may start, or use -hold_jid'],
  ['-help', 'with it qsub submits nothing: remove the line'],
  ['-now y', 'a job waits until there is room: remove the line'],
  ['-pty y', 'a task has no terminal: remove the line'],
  ['-shell n', 'this is a script: remove the line, or use `submit -- COMMAND`'],
  ['-sync y', 'use `submit --wait`'],
  ['-verify', 'use `submit --dry-run`'],
])

export function readGridEngine(directives: Directive[], request: ScriptRequest): void {
  const reader = new DirectiveReader(request)
  for (const directive of directives) request.at(directive, () => reader.read(directive))
  reader.finish()
}

class DirectiveReader {
  readonly #request: ScriptRequest
  /** The last request for each resource counts. */
  readonly #resources = new Map<string, { value: string | undefined; directive: Directive }>()
  readonly #holds: { job: string; isByTask: boolean; directive: Directive }[] = []
  #environment: string[] | undefined
  #isSoft = false
  #joinsLogs = false
  /** What is left of the line, last word first. */
  #words: string[] = []

  constructor(request: ScriptRequest) {
    this.#request = request
    // A folder stands for the usual file in it.
    Object.assign(request, { stdout: '.', stderr: '.', append: true })
  }

  read(directive: Directive): void {
    this.#words = splitWords(directive.text, { escapes: false }).reverse()
    for (let option = this.#words.pop(); option !== undefined; option = this.#words.pop()) {
      if (!option.startsWith('-')) {
        throw new NotationError(`"${option}" is no option: put no spaces in a list, and start a comment with #`)
      }
      const field = namingOption(option, () => this.#option(option, directive))
      if (field) this.#request.lines.set(field, directive.line)
    }
  }

  finish(): void {
    const request = this.#request
    for (const [name, { value, directive }] of this.#resources) {
      request.at(directive, () => readResource(name, value, request), ...(name.endsWith('_rt') ? ['timeSeconds'] : []))
    }
    // With a step, a task stands for several indexes, and would have to wait for each of them.
    const hasStep = /:(?!1$)/.test(request.array ?? '')
    for (const { job, isByTask, directive } of this.#holds)
      request.at(directive, () => this.#hold(job, isByTask && !hasStep))
    if (this.#environment) request.kept.push({ words: ['-pe', ...this.#environment], about: 'cpus' })
    if (this.#joinsLogs) request.stderr = undefined
  }

  /** Returns the job spec's field that the option sets, if that may yet be refused. */
  #option(option: string, directive: Directive): string | undefined {
    const request = this.#request
    switch (option) {
      case '-N':
        request.name = this.#value()
        return 'name'
      case '-t':
        request.array = readTasks(this.#value())
        return 'array'
      case '-tc':
        request.maxParallel = readCount(this.#value(), 0) || undefined
        return
      case '-pe':
        this.#parallelEnvironment(this.#value(), this.#value())
        return 'cpus'
      case '-l':
        this.#resourceList(this.#value(), directive)
        return
      case '-hard':
      case '-soft':
        this.#isSoft = option === '-soft'
        return
      case '-cwd':
        request.workdir = undefined
        return
      case '-wd':
        request.workdir = this.#value().replace(/^\$HOME(?=\/|$)/, '~')
        return 'workdir'
      case '-i':
        request.stdin = this.#path()
        return 'stdin'
      case '-o':
        request.stdout = this.#path()
        return 'stdout'
      case '-e':
        request.stderr = this.#path()
        return 'stderr'
      case '-j':
        this.#joinsLogs = this.#yes()
        return
      case '-S':
        request.shell = this.#path()
        return 'shell'
      case '-r':
        request.whenUnreachable = this.#yes() ? 'rerun' : 'wait'
        return
      case '-V':
        request.inherits = 'as asked'
        return
      case '-v':
        for (const assignment of this.#value().split(',').filter(Boolean)) request.export(assignment)
        return 'env'
      case '-hold_jid_ad':
      case '-hold_jid':
        for (const job of this.#value().split(',').filter(Boolean))
          this.#holds.push({ job, isByTask: option === '-hold_jid_ad', directive })
        return 'after'
      case '-terse':
        return
      default:
        this.#keepOrRefuse(option)
        return
    }
  }

  #keepOrRefuse(option: string): void {
    const takesAnswer = REFUSED.has(`${option} y`) || REFUSED.has(`${option} n`)
    const refusal = REFUSED.get(takesAnswer ? `${option} ${this.#yes() ? 'y' : 'n'}` : option)
    if (refusal) throw new NotationError(`not supported: ${refusal}`)
    if (takesAnswer) return
    const count = KEPT.get(option)
    if (count === undefined)
      throw new NotationError('unknown option: correct it, with a space before any value, or remove it')
    const words = [option, ...Array.from({ length: count }, () => this.#value())]
    if (option === '-binding' && /^(env|pe|set)$/.test(words[1] ?? '')) words.push(this.#value())
    if (option === '-w' && /^[vp]/.test(words[1] ?? ''))
      throw new NotationError('not supported: use `submit --dry-run`')
    if (option === '-q' && /^[\w.-]+$/.test(words[1] ?? '')) this.#request.echoed.QUEUE = words[1] as string
    this.#request.kept.push({ words: this.#isSoft && option.endsWith('q') ? ['-soft', ...words, '-hard'] : words })
  }

  #value(): string {
    const value = this.#words.pop()
    if (!value) throw new NotationError('a value is missing: give it on the same line')
    return value
  }

  #yes(): boolean {
    const answer = this.#words.pop() ?? ''
    if (!/^(y|yes|n|no)$/i.test(answer)) throw new NotationError('write y or n after it')
    return /^y/i.test(answer)
  }

  /** Of `[[HOST]:]PATH,…`, the path for any host. */
  #path(): string {
    const list = this.#value()
    const path = list.replace(/^:/, '')
    if (/[:,]/.test(path))
      throw new NotationError(`"${list}" names hosts or several paths: give one path, without : or ,`)
    const unknown = /\$(?!HOME|USER|HOSTNAME|JOB_ID|JOB_NAME|TASK_ID)[\w{}]+/.exec(path)?.[0]
    if (unknown)
      this.#request.warn(`as under qsub, ${unknown} stays as typed: it knows $JOB_ID, $JOB_NAME and $TASK_ID`)
    return path
  }

  #parallelEnvironment(name: string, range: string): void {
    const [, least, most] = /^(\d*)-(\d*)$/.exec(range) ?? []
    const slots = readCount(least || most || range)
    if (least !== undefined && least !== most) this.#request.warn(`of the range ${range}, the job gets ${slots} slots`)
    this.#request.cpus = slots
    this.#request.layout.PE = name
    this.#environment = [name, `${slots}`]
  }

  #resourceList(list: string, directive: Directive): void {
    if (this.#isSoft) {
      this.#request.kept.push({ words: ['-soft', '-l', list, '-hard'] })
      return
    }
    for (const item of list.split(',').filter(Boolean)) {
      const [, name, value] = /^([^=]+)(?:=(.*))?$/s.exec(item) ?? []
      if (!name) throw new NotationError(`"${item}" names no resource: write NAME=VALUE`)
      this.#resources.set(name, { value, directive })
    }
  }

  /** An id and a name look alike, so the node is asked which it is. */
  #hold(job: string, isByTask: boolean): void {
    if (JobId.safeParse(job).success) this.#request.await(job, 'ended', isByTask || undefined)
    if (!/^\d+$/.test(job)) this.#request.afterNames.push(isByTask ? `${job}[]` : job)
  }
}

/** qsub takes `1:10` for `1-10`. */
function readTasks(text: string): string {
  const [, first, last, step] = /^0*([1-9]\d*)(?:[-:](\d+)(:\d+)?)?$/.exec(text) ?? []
  if (!first)
    throw badValue(text, 'a range of tasks', 'write one range that starts from 1 or above, as in 1-100 or 1-100:2')
  const array = last ? `${first}-${last}${step ?? ''}` : first
  parseArray(array)
  return array
}
