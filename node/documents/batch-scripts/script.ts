/** Finds a script's directives by its scheduler's rules, and points out the lines that only look like one. */
import { distance } from 'fastest-levenshtein'
import { LIMITS } from '../../../protocols/limits.ts'
import { formatSize } from '../../../protocols/units.ts'
import { InputError } from '../../base/errors.ts'
import { readGridEngine } from './grid-engine.ts'
import { readLsf } from './lsf.ts'
import { pbsDialectOf, readPbs } from './pbs.ts'
import { type Directive, ScriptRequest } from './request.ts'
import { readSlurm } from './slurm.ts'

/** In the order in which they are chosen, where a script has directives for several. */
const KINDS = [
  { name: 'slurm', mark: '#SBATCH', prefix: /^#(?:SBATCH|SLURM(?=[ \t]+-))(?=[ \t-]|$)/, variables: /SLURM_/ },
  { name: 'gridengine', mark: '#$', prefix: /^#\$(?=[ \t-]|$)/, variables: /\$\{?SGE_/ },
  { name: 'pbs', mark: '#PBS', prefix: /^[ \t]*#PBS(?=[ \t-]|$)/, variables: /\$\{?PBS_/ },
  { name: 'lsf', mark: '#BSUB', prefix: /^#BSUB(?=[ \t-]|$)/, variables: /\$\{?LSB?_(JOB|SUBCWD|DJOB)/ },
] as const
type Kind = (typeof KINDS)[number]

const FOREIGN = /^#(MSUB|COBALT|OAR|PJM)[ \t]+-/
const ANY_DIRECTIVE = /^#(SBATCH|\$|PBS|BSUB)[ \t]*-/m

/** Tells a script from a job file, whose `script` field may well hold directives. */
export function isScript(path: string, text: string): boolean {
  const hasFields = /^(command|script|steps):/m.test(text)
  if (/\.(ya?ml|json)$/i.test(path) && hasFields) return false
  if (text.startsWith('#!') || /\.(sh|bash|sbatch|slurm|sge|qsub|pbs|lsf|bsub)$/i.test(path)) return true
  return !hasFields && ANY_DIRECTIVE.test(text)
}

/** `sbatchOptions` are those that a wrapper script gives on the command line. */
export function readScript(
  path: string,
  text: string,
  environment: NodeJS.ProcessEnv,
  sbatchOptions: string[] = [],
): ScriptRequest {
  if (text.length > LIMITS.scriptLength) {
    const limit = formatSize(LIMITS.scriptLength)
    throw new InputError(`${path}: a script may take ${limit}: move its data to a file of its own`)
  }
  if (text.trim() === '') throw new InputError(`${path}:1: the script is empty: write its commands`)
  const lines = text.split('\n')
  const firstCommand = lines.findIndex((line) => !/^\s*(#|$)/.test(line))
  const header = firstCommand < 0 ? lines : lines.slice(0, firstCommand)
  const directivesOf = ({ name, prefix }: Kind): Directive[] =>
    directivesIn(path, name === 'gridengine' ? lines : header, prefix)
  const written = KINDS.filter((kind) =>
    directivesOf(kind).some(({ text }) => kind.name === 'slurm' || /^\s*-/.test(text)),
  )
  const foreign = header.findIndex((line) => FOREIGN.test(line))
  if (foreign >= 0 && written.length === 0) {
    const prefix = FOREIGN.exec(header[foreign] ?? '')?.[1]
    throw new InputError(
      `${path}:${foreign + 1}: #${prefix} directives are not supported: write them as #SBATCH or #PBS lines`,
    )
  }
  const kind = kindOf(text, written, sbatchOptions.length > 0)
  const directives = directivesOf(kind)
  const request = new ScriptRequest(path, kind.name === 'pbs' ? pbsDialectOf(directives, text) : kind.name)
  if (kind.name === 'slurm') readSlurm(directives, request, environment, sbatchOptions)
  else if (kind.name === 'gridengine') readGridEngine(directives, request)
  else if (kind.name === 'pbs') readPbs(directives, request, text.startsWith('#!'))
  else readLsf(directives, request)

  const read = new Set(directives.map(({ line }) => line))
  for (const [at, line] of lines.entries()) {
    if (request.warnings.length > LIMITS.directivesPerScript) break
    const miss = read.has(at + 1) ? undefined : whyIgnored(line, kind, firstCommand + 1)
    if (miss) request.warn(`this line is ignored: ${miss}`, at + 1)
  }
  if (!text.startsWith('#!') && !request.shell) {
    request.shell = '/bin/bash'
    request.warn('the first line is no #! line, so /bin/bash runs the script', 1)
  }
  return request
}

/** Of the schedulers that it has directives for, or of all if it has none: the first whose variables it uses. */
function kindOf(text: string, written: Kind[], hasSbatchOptions: boolean): Kind {
  const [first = KINDS[0]] = written
  if (hasSbatchOptions && first.name === 'slurm') return first
  return (written.length > 0 ? written : KINDS).find(({ variables }) => variables.test(text)) ?? first
}

function directivesIn(path: string, lines: string[], prefix: RegExp): Directive[] {
  const directives: Directive[] = []
  let length = 0
  for (const [at, line] of lines.entries()) {
    if (!prefix.test(line)) continue
    length += line.length
    if (directives.length === LIMITS.directivesPerScript || length > LIMITS.argumentLength) {
      const limit = `${LIMITS.directivesPerScript} directives of ${formatSize(LIMITS.argumentLength)} in all`
      throw new InputError(`${path}:${at + 1}: a script may have ${limit}: remove some`)
    }
    directives.push({ line: at + 1, text: line.replace(prefix, '') })
  }
  return directives
}

/** `##SBATCH` and `##$` are how people switch a directive off, so they get no warning. */
function whyIgnored(line: string, own: Kind, firstCommand: number): string | undefined {
  const [, start] = /^(.{1,24}?)[-\u2013\u2014]{1,2}[A-Za-z]/.exec(line) ?? []
  if (!start || /#.*#/.test(start)) return undefined
  if (own.prefix.test(line)) return `directives end at the first command, on line ${firstCommand}: move it up`
  if (KINDS.some(({ prefix }) => prefix.test(line)) || FOREIGN.test(line))
    return `only the script's ${own.mark} lines are read`
  const typed = start.replace(/\s/g, '').toUpperCase()
  const meant = /^(#!?\$|\$#)$/.test(typed) ? '#$' : /^#!?(PBS|BSUB):?$/.exec(typed)?.[1]?.replace(/^/, '#')
  const mark = meant ?? (resemblesSbatch(start) && '#SBATCH')
  return mark ? `if it is a directive, start it with "${mark} ", in the first column` : undefined
}

/** In small letters and apart from its #, a word is more likely a command, or a comment that shows one. */
function resemblesSbatch(start: string): boolean {
  const [, mark, space, word = ''] = /^\s*([#$!]*)(\s*)(.*?)\s*$/.exec(start) ?? []
  if ((!mark || space) && word !== word.toUpperCase()) return false
  return mark ? distance(word.toUpperCase(), 'SBATCH') <= 2 : word === 'SBATCH'
}
