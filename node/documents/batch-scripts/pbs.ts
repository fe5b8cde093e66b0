/** Translates #PBS directives, of PBS Pro or of Torque. docs/reference/directives.md has the table. */
import type { AwaitedJob } from '../../../protocols/job-fields.ts'
import { NotationError } from '../../../protocols/units.ts'
import { type Resource, readResources } from './pbs-resources.ts'
import { type Directive, namingOption, readCount, type ScriptRequest } from './request.ts'
import { readArray } from './slurm-values.ts'
import { splitWords } from './words.ts'

const WITHOUT_VALUE = 'fhInVXz'
const WITHOUT_EFFECT = 'AbcfKkMmnPpRTuXz'
const REFUSED: Record<string, string> = {
  a: 'a job cannot be put off until a time: submit it then, as with at(1)',
  C: 'directives start with #PBS: remove the line',
  D: 'give the task a root folder with `submit --image`',
  F: "give the arguments to submit, after the script's name",
  h: 'a job cannot be held: submit it when it may start, or use -W depend',
  I: 'a task has no terminal: remove the line',
  L: 'ask for the resources with -l',
}
const CONDITIONS = new Map<string, AwaitedJob['when']>([
  ['after', 'started'],
  ['afterstart', 'started'],
  ['afterok', 'succeeded'],
  ['afternotok', 'failed'],
  ['afterany', 'ended'],
])

/** The two differ in how they name an array's log files, and in how many ranks they count. */
export function pbsDialectOf(directives: Directive[], script: string): 'pbspro' | 'torque' {
  const header = directives.map(({ text }) => ` ${text.replace(/#.*/, '')}`).join('\n')
  if (/\s-J|select=/.test(header)) return 'pbspro'
  return /\s-[tdw]|(nodes|procs)=/.test(header) || script.includes('PBS_ARRAYID') ? 'torque' : 'pbspro'
}

export function readPbs(directives: Directive[], request: ScriptRequest, hasInterpreterLine: boolean): void {
  const reader = new DirectiveReader(request)
  for (const directive of directives) request.at(directive, () => reader.read(directive))
  reader.finish()
  // PBS hands the script to that shell as a command, so its own #! line still counts.
  if (hasInterpreterLine) request.shell = undefined
}

class DirectiveReader {
  readonly #request: ScriptRequest
  /** The last request for each resource counts. */
  readonly #resources = new Map<string, Resource>()
  /** With their lines. */
  readonly #unused = new Map<string, number>()
  #join = 'n'

  constructor(request: ScriptRequest) {
    this.#request = request
    // A folder stands for the usual file in it.
    Object.assign(request, { stdout: '.', stderr: '.' })
  }

  read(directive: Directive): void {
    const words = splitWords(directive.text, { escapes: false }).reverse()
    for (let word = words.pop(); word !== undefined; word = words.pop()) {
      const [, letter, rest = ''] = /^-([A-Za-z])(.*)$/s.exec(word) ?? []
      if (!letter)
        throw new NotationError(`"${word}" is no option: put no spaces in a value, and start a comment with #`)
      const takesValue = !WITHOUT_VALUE.includes(letter)
      if (!takesValue && rest) words.push(`-${rest}`)
      let value = takesValue ? rest || (words.pop() ?? '') : ''
      while (value.endsWith(',') && /^[^-]/.test(words.at(-1) ?? '')) value += words.pop()
      const field = namingOption(`-${letter}`, () => {
        if (takesValue && !value) throw new NotationError('a value is missing: give it on the same line')
        return this.#option(letter, value, directive)
      })
      if (field) this.#request.lines.set(field, directive.line)
    }
  }

  finish(): void {
    const request = this.#request
    for (const [name, { directive }] of readResources(this.#resources, request))
      this.#unused.set(`-l ${name}`, directive.line)
    if (this.#join === 'oe') request.stderr = undefined
    if (this.#join === 'eo') request.stdout = '&2'
    request.warnUnused(this.#unused)
  }

  /** Returns the job spec's field that the option sets, if that may yet be refused. */
  #option(letter: string, value: string, directive: Directive): string | undefined {
    const request = this.#request
    switch (letter) {
      case 'N':
        request.name = value
        return 'name'
      case 'J':
      case 't':
        request.array = readArray(value)
        return 'array'
      case 'l':
        for (const [name, given] of assignmentsIn(value)) this.#resources.set(name, { value: given, directive })
        return
      case 'o':
        request.stdout = this.#path(value)
        return 'stdout'
      case 'e':
        request.stderr = this.#path(value)
        return 'stderr'
      case 'j':
        if (!/^(oe|eo|n)$/.test(value)) throw new NotationError('write oe, eo or n after it')
        this.#join = value
        return
      case 'd':
      case 'w':
        request.workdir = this.#path(value).replace(/^\$HOME(?=\/|$)/, '~')
        return 'workdir'
      case 'S':
        request.shell = value.split(',').find((path) => !path.includes('@')) ?? value.replace(/@.*/s, '')
        return 'shell'
      case 'r':
        if (!/^[yn]$/.test(value)) throw new NotationError('write y or n after it')
        request.whenUnreachable = value === 'y' ? 'rerun' : 'wait'
        return
      case 'V':
        request.inherits = 'as asked'
        return
      case 'v':
        for (const [name, given] of assignmentsIn(value))
          request.export(given === undefined ? name : `${name}=${given}`)
        return 'env'
      case 'W':
        // The list of dependencies has commas of its own.
        for (const attribute of value.split(/,(?=\w+=)/)) this.#attribute(attribute, directive)
        return
      case 'q':
        request.echoed.PBS_QUEUE = request.echoed.PBS_O_QUEUE = value.replace(/@.*/s, '')
        break
      default:
        if (REFUSED[letter]) throw new NotationError(`not supported: ${REFUSED[letter]}`)
        if (!WITHOUT_EFFECT.includes(letter)) throw new NotationError('unknown option: correct it, or remove it')
    }
    this.#unused.set(`-${letter}`, directive.line)
    return
  }

  #attribute(attribute: string, { line }: Directive): void {
    const [, name = '', value = ''] = /^([^=]*)=?(.*)$/s.exec(attribute) ?? []
    if (name === 'depend') {
      for (const item of value.split(',')) this.#dependency(item)
      this.#request.lines.set('after', line)
    } else if (name === 'max_run_subjobs') this.#request.maxParallel = readCount(value)
    else if (name === 'block' && /^[ty1]/i.test(value))
      throw new NotationError('block is not supported: use `submit --wait`')
    else if (/^stage(in|out)$/.test(name))
      throw new NotationError(`${name} is not supported: use \`submit --inputs\` and \`--outputs\``)
    else this.#unused.set(`-W ${name}`, line)
  }

  #dependency(item: string): void {
    const [type = '', ...ids] = item.split(':')
    const when = CONDITIONS.get(type.replace(/array$/, ''))
    if (!when || ids.length === 0)
      throw new NotationError(`"${item}" is not supported: write afterok, afternotok, afterany or after, and :JOB`)
    for (const id of ids) this.#request.await(id.replace(/(\[\])?(\.[\w.@-]+)?$/, ''), when)
  }

  /** Of `[HOST:]PATH`. With a host, a relative path starts from the home folder. */
  #path(text: string): string {
    const [, host, rest = ''] = /^([\w.-]+:)?(.*)$/s.exec(text) ?? []
    const path =
      rest.replace(/^\$(PBS_O_WORKDIR|PWD|\{PBS_O_WORKDIR\}|\{PWD\})(\/+|$)/, '').replace(/^\$\{HOME\}/, '$$HOME') ||
      '.'
    const unknown = /\$(?!\{?(HOME|USER|PBS_(JOBID|JOBNAME|ARRAYID|ARRAY_INDEX))\b)[\w{}]+/.exec(path)?.[0]
    if (unknown)
      this.#request.warn(`${unknown} stays as typed: a path may hold $PBS_JOBID, $PBS_JOBNAME, $HOME and $USER`)
    return host && !/^[/~$]/.test(rest) ? `~/${path}` : path
  }
}

/** Of `NAME[=VALUE],…`. Quotes let a value hold commas. */
function assignmentsIn(list: string): [name: string, value: string | undefined][] {
  return (list.match(/(?:[^,"']|"[^"]*"|'[^']*'|["'])+/g) ?? []).map((item) => {
    const [, name = '', value] = /^([^=]*)(?:=(.*))?$/s.exec(item) ?? []
    return [name.trim(), value?.replace(/^(["'])(.*)\1$/s, '$2')]
  })
}
