/** What a batch script's body needs at a site that is not its home. Submit loads this only for a script that may travel. */
import { basename } from 'node:path'
import type { StandIns } from '../../../../protocols/stand-ins.ts'
import { kindOf } from '../../software/environments.ts'
import { isBase, type UsedEnvironment } from './environment-commands.ts'
import type { Mention, Obstacle, Place } from './findings.ts'
import type { Surroundings } from './outer-variables.ts'
import { ScriptReader } from './script-reader.ts'
import { type ShellState, UNKNOWN } from './shell-state.ts'
import { TooLongError } from './shell-walk.ts'

/** Stand-ins for these are functions, which only sh and bash get. */
const SETS_UP = /^[ \t]*(module|ml|conda|mamba|micromamba|source)[ \t]+[^=\s]/

export interface ScriptToRead extends Surroundings {
  text: string
  /** The interpreter that a directive names. */
  shell?: string
  args: string[]
  /** Where it starts. */
  folder: string
  /** What the flags load and activate before it starts. Without `software`, that is what `active` lists. */
  modules: string[]
  software?: string[]
  active: string[]
}

export interface ScriptNeeds {
  obstacles: Obstacle[]
  mentions: Mention[]
  /** Where it starts programs that may read files which it does not name. */
  programFolders: Map<string, Place>
  /** Programs that this shell finds elsewhere than a host will. */
  replaced: string[]
  /** Those of the submitting shell that it reads. */
  variables: Record<string, string>
  /** Those that it reads and nothing sets. */
  unset: Map<string, Place>
  environments: (UsedEnvironment & { isActive: boolean })[]
  standIns: Omit<StandIns, 'environments'>
}

/** A program that only this shell's modules or environments bring is found on a first reading, and they go into a second. */
export function needsOf(script: ScriptToRead): ScriptNeeds {
  const first = read(script)
  const { shellModules, shellEnvironments } = first.reader.programs
  const added = script.software ? [] : [...shellEnvironments].filter((path) => !script.active.includes(path))
  if (shellModules.size + added.length === 0) return first.needs
  const loaded = process.env.LOADEDMODULES?.split(':').filter((module) => shellModules.has(module)) ?? []
  return read({ ...script, modules: [...loaded, ...script.modules], active: [...script.active, ...added] }).needs
}

function read(script: ScriptToRead): { reader: ScriptReader; needs: ScriptNeeds } {
  const { text, folder, software, args } = script
  const reader = new ScriptReader(script, software ?? [])
  const active = software?.filter((path) => kindOf(path) !== 'folder') ?? script.active
  let start: ShellState = {
    variables: new Map(),
    args: [UNKNOWN, ...args],
    cwd: folder,
    modules: script.modules,
    conda: active.filter((path) => kindOf(path) === 'conda environment').slice(0, 1),
    venv: active.find((path) => kindOf(path) === 'venv'),
    output: '',
  }
  const [interpreter = '', ...options] = interpreterOf(script)
  try {
    if (options.some((option) => /^(--login|-\w*l\w*)$/.test(option))) start = reader.readLoginProfile(start)
    reader.modules.start(start.modules)
    if (/^(ba|da)?sh$/.test(interpreter)) {
      for (const end of reader.walk.file(text, { ...start, variables: new Map() })) reader.modules.use(end)
    } else readOtherLanguage(reader, text, interpreter, start)
  } catch (error) {
    if (!(error instanceof TooLongError)) throw error
    reader.obstacles.push({ place: reader.walk.place, reason: 'it takes too many turns for submit to follow' })
  }

  const { environments, sourced } = reader
  const atStart = [start.venv ?? [], start.conda[0] ?? []].flat()
  const activates = [...environments.found.values()].some(({ names }) => names.size > 0)
  for (const path of atStart)
    environments.note(path, { isNeeded: software !== undefined || (!activates && !isBase(path)) })
  const used = [...environments.found.values()].map((each) => ({ ...each, isActive: atStart.includes(each.path) }))
  const needs = {
    obstacles: reader.obstacles,
    mentions: reader.mentions,
    programFolders: reader.programs.folders,
    replaced: [...reader.programs.replaced],
    variables: Object.fromEntries(reader.variables.taken),
    unset: reader.unset,
    environments: used,
    standIns: {
      ...reader.modules.answers({ withoutConda: activates && !reader.programs.usesBareInterpreter }),
      ...(/conda|mamba/.test(text) && { condaBase: environments.base }),
      ...(environments.programs.size > 0 && { condaPrograms: [...environments.programs] }),
      ...(reader.programs.hostPrograms.size > 0 && { programs: [...reader.programs.hostPrograms] }),
      ...(sourced.size > 0 && { sourced: [...sourced].map(([words, commands]) => ({ words, commands })) }),
    },
  }
  return { reader, needs }
}

/** Its name, and its options. */
function interpreterOf({ text, shell }: ScriptToRead): string[] {
  const words = (shell ?? /^#!(.*)/.exec(text)?.[1] ?? 'bash').trim().split(/\s+/)
  const [name = '', ...options] =
    basename(words[0] ?? '') === 'env' ? words.slice(1).filter((word) => word !== '-S') : words
  return [basename(name), ...options]
}

/** Such as Python or csh. It is one program, which may read any file that it names. */
function readOtherLanguage(reader: ScriptReader, text: string, interpreter: string, state: ShellState): void {
  reader.run({ words: [interpreter, ...state.args.slice(1)], state, input: text, isCaptured: false })
  for (const [at, line] of text.split('\n').entries()) {
    reader.walk.place = { line: at + 1 }
    if (/^\s*#/.test(line)) continue
    if (interpreter.endsWith('sh') && SETS_UP.test(line))
      reader.lost(`modules and environments are followed only in bash and sh, and this is a script of ${interpreter}`)
    else reader.mention(` ${line.replace(/\$\{?\w+\}?/g, UNKNOWN)}`, 'text', state)
  }
}
