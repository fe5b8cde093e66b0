/** What each program that a script starts needs: its own file, the files in its arguments, and what it finds by itself. */
import { basename, dirname, join } from 'node:path'
import { isWithin } from '../../../../protocols/mount-rules.ts'
import { REPORTING_COMMANDS } from '../../../../protocols/scheduler-commands.ts'
import { withFoldersAbove } from '../../../../protocols/tree.ts'
import { getOrAdd } from '../../../../src/model/collections/multimap.ts'
import { isFile, isFolder, smallTextOf } from '../../../base/optional-files.ts'
import { isMpiLauncher, isOpaque, otherHostsIn, readsNoFiles, usesOf, wrappedBy } from './command-arguments.ts'
import { environmentHolding } from './conda-places.ts'
import { CONDA, type EnvironmentCommands, isBase } from './environment-commands.ts'
import type { Place } from './findings.ts'
import { isShellScript, isUsersOwn, matchesOf, nameOf } from './home-files.ts'
import { baseOf } from './module-commands.ts'
import { whyOnlyAtHome } from './needs-of-home.ts'
import type { OuterVariables, Surroundings } from './outer-variables.ts'
import { originOf } from './program-lookup.ts'
import {
  codeOf,
  filesAbove,
  libraryListsOf,
  modulesRunBy,
  privateFilesNamedIn,
  userLibrariesOf,
  variablesReadIn,
} from './program-needs.ts'
import type { Call, Listener } from './shell-listener.ts'
import { copyOf, isKnown, pathFrom, type ShellState, UNKNOWN } from './shell-state.ts'
import type { ShellWalk } from './shell-walk.ts'
import { readSrun } from './srun-calls.ts'

const SHELL = /^(ba|da)?sh$/
/** What these programs read in their working folder without being told to. */
const HIDDEN_FILES: Record<string, string[]> = {
  R: ['.Rprofile', '.Renviron'],
  Rscript: ['.Rprofile', '.Renviron'],
}

export interface Reader extends Pick<Listener, 'mention' | 'outerVariable' | 'exported'> {
  readonly walk: ShellWalk
  readonly variables: OuterVariables
  readonly environments: EnvironmentCommands
  /** Keeps the script at home, because of the present line. */
  object(reason: string): void
  followConda(call: Call): void
}

export class ProgramCalls {
  /** Where it starts programs that may read files which it does not name. */
  readonly folders = new Map<string, Place>()
  /** Programs that this shell finds elsewhere than a host will. */
  readonly replaced = new Set<string>()
  /** Programs of this machine's system that it calls by name. */
  readonly hostPrograms = new Set<string>()
  /** Modules that are loaded in the submitting shell, and whose programs it calls. */
  readonly shellModules = new Set<string>()
  /** Environments that only the submitting shell's PATH leads it to. */
  readonly shellEnvironments = new Set<string>()
  /** It runs Python or its like outside of any environment, so a module called anaconda may be what brings that. */
  usesBareInterpreter = false
  /** The functions that a profile has defined. */
  readonly profileFunctions = new Set<string>()
  /** That of the submitting shell, as a profile leaves it. */
  searchPath = process.env.PATH ?? ''
  readonly #reader: Reader
  readonly #surroundings: Surroundings
  readonly #software: string[]
  readonly #code = new Map<string, string>()
  readonly #above = new Map<string, string[]>()

  /** `software` are the folders that --software names. */
  constructor(reader: Reader, surroundings: Surroundings, software: string[]) {
    this.#reader = reader
    this.#surroundings = surroundings
    this.#software = software
  }

  start(call: Call): void {
    const { words, state, isCaptured } = call
    const [program = '', ...args] = words
    const name = basename(program)
    const reason = whyOnlyAtHome(call)
    if (reason) return this.#reader.object(reason)
    if (CONDA.test(name)) return this.#reader.followConda(call)
    if (name === 'srun') return this.#srun(call)
    if (name === 'scontrol' || REPORTING_COMMANDS.includes(name)) return
    if (name === 'printenv')
      for (const variable of args) if (!state.variables.has(variable)) this.#reader.outerVariable(variable, state)
    const file = this.#locate(program, state)
    const wrapped = wrappedBy(words)
    if (wrapped) {
      const hosts = isMpiLauncher(program) && otherHostsIn(wrapped.own)
      if (hosts) this.#reader.object(`${name} names the machines ${hosts}`)
      for (const [word, use] of usesOf([program, ...wrapped.own])) this.#reader.mention(word, use, state)
      return this.start({ ...call, words: name === 'xargs' ? [...wrapped.command, UNKNOWN] : wrapped.command })
    }
    if (readsNoFiles(program)) {
      if (isCaptured && /^(echo|printf)$/.test(name) && !this.#reader.walk.isInSubstitution)
        this.#reader.mention(` ${args.join(' ')}`, 'text', state)
      return
    }
    if (this.#followShell(call, file)) return
    if (isOpaque(words)) {
      this.#noteProgram(name, state)
      this.#noteUnnamedNeeds(call, file)
    }
    for (const [word, use] of usesOf(words)) this.#reader.mention(word, use, state)
  }

  #noteProgram(name: string, state: ShellState): void {
    if (!this.folders.has(state.cwd)) this.folders.set(state.cwd, this.#reader.walk.place)
    for (const hidden of Object.hasOwn(HIDDEN_FILES, name) ? (HIDDEN_FILES[name] ?? []) : [])
      this.#reader.mention(hidden, 'read', state)
    if (name === 'git') {
      const repositories = withFoldersAbove(state.cwd).flatMap((folder) => matchesOf(join(folder, '.git')))
      this.#reader.mention(repositories.at(-1) ?? '.git', 'read', state)
    }
    const active = [state.venv ?? [], state.conda[0] ?? []].flat()
    for (const path of active) if (isFolder(path)) this.#reader.environments.note(path, { isNeeded: !isBase(path) })
    if (active.every((path) => !isFolder(path)) && /^(i?python[\d.]*|pip\d?|jupyter.*)$/.test(name))
      this.usesBareInterpreter = true
  }

  /** At home a program gets all of the shell's variables, and the user's libraries. `file` is its own, if that is the user's. */
  #noteUnnamedNeeds({ words, state, input = '' }: Call, file: string | undefined): void {
    const [program = '', ...args] = words
    const modules = modulesRunBy(words, state.cwd)
    const files = [file ?? [], modules, args.map((arg) => pathFrom(state.cwd, arg))].flat().filter(isKnown)
    // A cluster's own modules put their folders in such lists too, and a host has others.
    const listsOwnFolder = (name: string): boolean =>
      (this.#reader.variables.peek(name, state) ?? '').split(':').some((part) => part !== '' && isUsersOwn(part, state))
    const code = [input, ...args, ...files.map((each) => getOrAdd(this.#code, each, () => codeOf(each)))].join('\n')
    const above = files.flatMap((each) => getOrAdd(this.#above, each, () => filesAbove(each)))
    for (const path of [...modules, ...above, ...userLibrariesOf(code, state), ...privateFilesNamedIn(code, state.cwd)])
      this.#reader.mention(path, 'read', state)
    const names = [...libraryListsOf(basename(program)).filter(listsOwnFolder), ...variablesReadIn(code)]
    for (const name of names.filter((each) => !state.variables.has(each))) {
      this.#reader.outerVariable(name, state)
      this.#reader.exported(name, this.#reader.variables.taken.get(name) ?? '', state)
    }
  }

  /** Returns the program's file, if that is the user's own. */
  #locate(program: string, state: ShellState): string | undefined {
    if (program.includes('/')) {
      this.#reader.mention(program, 'read', state)
      return pathFrom(state.cwd, program)
    }
    if (this.profileFunctions.has(program) || `BASH_FUNC_${program}%%` in process.env)
      this.#reader.object(`${program} is a function of your shell or its profile, which does not travel`)
    if (
      !isKnown(program) ||
      this.#software.some((top) => [top, `${top}/bin`].some((bin) => isFile(join(bin, program))))
    )
      return undefined
    const origin = originOf(program, state, this.searchPath)
    if (origin.kind === 'none' || !isOpaque([program])) return undefined
    if (origin.kind === 'system' || (origin.kind === 'shell' && origin.hostMayHave)) this.hostPrograms.add(program)
    if (origin.kind === 'system') return undefined
    const { file } = origin
    const environment = environmentHolding(file, state.cwd)
    if (origin.kind === 'named') {
      this.#reader.mention(file, 'read', state)
      return environment ? undefined : file
    }
    if (origin.module) {
      if (!state.modules.some((module) => baseOf(module) === baseOf(origin.module ?? '')))
        this.shellModules.add(origin.module)
    } else if (environment) {
      if (state.modules.length === 0) this.shellEnvironments.add(environment)
    } else if (!origin.hostMayHave)
      this.#reader.object(`${program} is ${file}, which no host has: send it with --software ${dirname(file)}`)
    else if (state.modules.length === 0) this.replaced.add(file)
    return undefined
  }

  /** Follows a command that is shell text in turn. Says whether it was. */
  #followShell({ words, state, input }: Call, file: string | undefined): boolean {
    const [program = '', ...args] = words
    const child = (args: string[]): ShellState => ({ ...copyOf(state), args })
    const isShell = SHELL.test(basename(program))
    const at = isShell
      ? args.findIndex((arg, index) => !/^[-+]/.test(arg) && !/^[-+]\w*[oO]$/.test(args[index - 1] ?? ''))
      : -1
    const [first, ...rest] = isShell ? (at < 0 ? [] : args.slice(at)) : words
    const text = first === undefined ? input : isShell && args.slice(0, at).some((arg) => /^-\w*c/.test(arg)) && first
    if (typeof text === 'string') {
      if (text.startsWith(UNKNOWN)) return false
      this.#reader.walk.text(text, child(rest.length > 0 ? rest : [program]))
      return true
    }
    const path = isShell && first !== undefined ? pathFrom(state.cwd, first) : file
    const script = path && isKnown(path) && !environmentHolding(path, state.cwd) ? smallTextOf(path) : undefined
    if (!path || script === undefined || isWithin(path, '/usr') || !(isShell || isShellScript(path, script)))
      return false
    this.#reader.mention(path, 'read', state)
    const inside = child([first ?? '', ...rest])
    inside.variables.delete('BASH_SOURCE')
    this.#reader.walk.file(script, inside, nameOf(path))
    return true
  }

  #srun(call: Call): void {
    const state = copyOf(call.state)
    const { SLURM_NTASKS, SLURM_NTASKS_PER_NODE = '1' } = this.#surroundings.given
    const allocated = state.variables.get('SLURM_NTASKS')?.[0] ?? SLURM_NTASKS ?? SLURM_NTASKS_PER_NODE
    const { command, folder, input = '', logs, complaint } = readSrun(call.words, allocated)
    if (complaint) return this.#reader.object(complaint)
    for (const log of logs) this.#reader.mention(log, 'write', state)
    this.#reader.mention(input, 'read', state)
    if (folder) this.#reader.walk.call({ ...call, words: ['cd', folder], state })
    this.start({ ...call, words: command, state })
  }
}
