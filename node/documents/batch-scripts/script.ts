/** Finds a script's directives by its scheduler's rules, and points out the lines that only look like one. */
import { distance } from 'fastest-levenshtein'
import { LIMITS } from '../../../protocols/limits.ts'
import { formatSize } from '../../../protocols/units.ts'
import { InputError } from '../../base/errors.ts'
import { readGridEngine } from './grid-engine.ts'
import { type Directive, ScriptRequest } from './request.ts'
import { readSlurm } from './slurm.ts'

const SLURM = /^#(?:SBATCH|SLURM(?=[ \t]+-))(?=[ \t-]|$)/
const GRID_ENGINE = /^#\$(?=[ \t-]|$)/
const FOREIGN = /^#(PBS|BSUB|MSUB|COBALT|OAR|PJM)[ \t]+-/
const ANY_DIRECTIVE = /^#(SBATCH|\$|PBS|BSUB)[ \t]*-/m

/** Tells a script from a job file, whose `script` field may well hold directives. */
export function isScript(path: string, text: string): boolean {
  const hasFields = /^(command|script|steps):/m.test(text)
  if (/\.(ya?ml|json)$/i.test(path) && hasFields) return false
  if (text.startsWith('#!') || /\.(sh|bash|sbatch|slurm|sge|qsub)$/i.test(path)) return true
  return !hasFields && ANY_DIRECTIVE.test(text)
}

/** A script with no directives is Slurm's, unless it uses Grid Engine's variables. */
export function readScript(path: string, text: string, environment: NodeJS.ProcessEnv): ScriptRequest {
  if (text.length > LIMITS.scriptLength) {
    const limit = formatSize(LIMITS.scriptLength)
    throw new InputError(`${path}: a script may take ${limit}: move its data to a file of its own`)
  }
  if (text.trim() === '') throw new InputError(`${path}:1: the script is empty: write its commands`)
  const lines = text.split('\n')
  const firstCommand = lines.findIndex((line) => !/^\s*(#|$)/.test(line))
  const header = firstCommand < 0 ? lines : lines.slice(0, firstCommand)
  const slurm = directivesIn(path, header, SLURM)
  const gridEngine = directivesIn(path, lines, GRID_ENGINE)
  const isGridEngine =
    slurm.length === 0 &&
    (gridEngine.some(({ text }) => /^\s*-/.test(text)) || (/\$\{?SGE_/.test(text) && !/SLURM_|SBATCH/.test(text)))

  const foreign = header.findIndex((line) => FOREIGN.test(line))
  if (foreign >= 0 && slurm.length === 0 && !isGridEngine) {
    const prefix = FOREIGN.exec(header[foreign] ?? '')?.[1]
    throw new InputError(
      `${path}:${foreign + 1}: #${prefix} directives are not supported: write them as #SBATCH or #$ lines`,
    )
  }
  const request = new ScriptRequest(path, isGridEngine ? 'gridengine' : 'slurm')
  if (isGridEngine) readGridEngine(gridEngine, request)
  else readSlurm(slurm, request, environment)

  const read = new Set((isGridEngine ? gridEngine : slurm).map(({ line }) => line))
  for (const [at, line] of lines.entries()) {
    if (request.warnings.length > LIMITS.directivesPerScript) break
    const miss = read.has(at + 1) ? undefined : whyIgnored(line, isGridEngine, firstCommand + 1)
    if (miss) request.warn(`this line is ignored: ${miss}`, at + 1)
  }
  if (!text.startsWith('#!') && !request.shell) {
    request.shell = '/bin/bash'
    request.warn('the first line is no #! line, so /bin/bash runs the script', 1)
  }
  return request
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
function whyIgnored(line: string, isGridEngine: boolean, firstCommand: number): string | undefined {
  const [, start] = /^(.{1,24}?)[-\u2013\u2014]{1,2}[A-Za-z]/.exec(line) ?? []
  if (!start || /#.*#/.test(start)) return undefined
  const [own, other] = isGridEngine ? ['#$', SLURM] : ['#SBATCH', GRID_ENGINE]
  if (other.test(line) || FOREIGN.test(line)) return `only the script's ${own} lines are read`
  if (SLURM.test(line))
    return `as under sbatch, directives end at the first command, on line ${firstCommand}: move it up`
  const typed = start.replace(/\s/g, '').toUpperCase()
  if (/^(#!?\$|\$#)$/.test(typed)) return 'if it is a directive, start it with "#$ ", in the first column'
  return resemblesSbatch(start) ? 'if it is a directive, start it with "#SBATCH ", in the first column' : undefined
}

/** In small letters and apart from its #, a word is more likely a command, or a comment that shows one. */
function resemblesSbatch(start: string): boolean {
  const [, mark, space, word = ''] = /^\s*([#$!]*)(\s*)(.*?)\s*$/.exec(start) ?? []
  if ((!mark || space) && word !== word.toUpperCase()) return false
  return mark ? distance(word.toUpperCase(), 'SBATCH') <= 2 : word === 'SBATCH'
}
