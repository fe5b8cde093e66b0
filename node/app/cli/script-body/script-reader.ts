/**
 * Reads what a batch script needs of its surroundings: modules, environments, variables and files. It follows the
 * shell scripts that it starts or sources too. What cannot be had at another site becomes an obstacle, with its line.
 */
import { basename, dirname, join } from 'node:path'
import { isWithin } from '../../../../protocols/mount-rules.ts'
import { REPORTING_COMMANDS } from '../../../../protocols/scheduler-commands.ts'
import type { StandIns } from '../../../../protocols/stand-ins.ts'
import { getOrAdd } from '../../../../src/model/collections/multimap.ts'
import { isFile, isFolder, smallTextOf } from '../../../base/optional-files.ts'
import { kindOf } from '../../software/environments.ts'
import { withHome } from '../home-path.ts'
import { isMpiLauncher, isOpaque, otherHostsIn, readsNoFiles, usesOf, wrappedBy } from './command-arguments.ts'
import { environmentHolding } from './conda-places.ts'
import { EnvironmentCommands, isBase } from './environment-commands.ts'
import { isShellScript, isUsersOwn, matchesOf, pathsInText } from './home-files.ts'
import { baseOf, ModuleCommands } from './module-commands.ts'
import { whyOnlyAtHome } from './needs-of-home.ts'
import { OuterVariables, type Surroundings } from './outer-variables.ts'
import { originOf } from './program-lookup.ts'
import { codeOf, libraryListsOf, privateFilesNamedIn, userLibrariesOf, variablesReadIn } from './program-needs.ts'
import { activationBy, loginProfile, setupKindOf } from './setup-files.ts'
import { copyOf, isKnown, pathFrom, type ShellState, settingOf, shown, UNKNOWN } from './shell-state.ts'
import { type Call, type Listener, type Place, ShellWalk, type Use } from './shell-walk.ts'
import { readSrun } from './srun-calls.ts'

const CONDA = /^(conda|mamba|micromamba)$/
const SHELL = /^(ba|da)?sh$/
/** What these programs read in their working folder without being told to. */
const HIDDEN_FILES: Record<string, string[]> = {
  git: ['.git'],
  R: ['.Rprofile', '.Renviron'],
  Rscript: ['.Rprofile', '.Renviron'],
}
const FILES_FOLLOWED = 10

export interface Obstacle {
  place: Place
  reason: string
}

export interface Mention {
  /** Absolute, and it may have unknown parts. */
  path: string
  use: Use
  place: Place
  /** The folder that the script is in then. */
  cwd?: string
}

export class ScriptReader implements Listener {
  readonly obstacles: Obstacle[] = []
  /** In the script's order. */
  readonly mentions: Mention[] = []
  /** Where it starts programs that may read files which it does not name. */
  readonly programFolders = new Map<string, Place>()
  /** Programs that this shell finds elsewhere than a host will. */
  readonly replaced = new Set<string>()
  /** Programs of this machine's system that it calls by name. */
  readonly hostPrograms = new Set<string>()
  /** Modules that are loaded in the submitting shell, and whose programs it calls. */
  readonly shellModules = new Set<string>()
  /** Environments that only the submitting shell's PATH leads it to. */
  readonly shellEnvironments = new Set<string>()
  readonly sourced = new Map<string, NonNullable<StandIns['sourced']>[number]['commands']>()
  readonly modules = new ModuleCommands()
  readonly environments = new EnvironmentCommands()
  readonly variables: OuterVariables
  readonly walk = new ShellWalk(this)
  /** It runs Python or its like outside of any environment, so a module called anaconda may be what brings that. */
  usesBareInterpreter = false
  readonly #surroundings: Surroundings
  readonly #software: string[]
  readonly #profileFunctions = new Set<string>()
  readonly #code = new Map<string, string>()
  #searchPath = process.env.PATH ?? ''
  /** While a profile is read: the commands of it that a host must repeat. */
  #replay: string[][] | undefined
  /** A file that does not travel, and that the script has just tested for. */
  #testedSetup: { path: string; line: number } | undefined

  /** `software` are the folders that --software names. */
  constructor(surroundings: Surroundings, software: string[]) {
    this.#surroundings = surroundings
    this.#software = software
    this.variables = new OuterVariables(surroundings)
  }

  lost(reason: string): void {
    if (!this.#replay) this.#object(reason)
  }

  exits(): void {
    this.#checkCondition()
  }

  outerVariable(name: string, state: ShellState): string | undefined {
    if (this.#replay) return name === 'PS1' ? undefined : this.variables.peek(name, state)
    this.modules.use(state)
    return this.variables.read(name, state, (reason) => this.#object(reason))
  }

  exported(name: string, value: string, state: ShellState): void {
    if (name === 'PATH' || /^(CONDA|MAMBA)_/.test(name)) return
    for (const part of value.split(':').filter((each) => /^\/|^\.\.\//.test(each))) {
      if (matchesOf(pathFrom(state.cwd, part)).length > 0) this.mention(part, 'read', state)
      // As a rule it is a folder for scratch files or a cache, which the script or its program has yet to make.
      else if (!name.endsWith('PATH')) this.mention(part, 'make', state)
    }
  }

  testFile(operator: string, word: string, state: ShellState): boolean | undefined {
    const path = pathFrom(state.cwd, word)
    const exists = isKnown(path)
      ? operator === '-d'
        ? isFolder(path)
        : isFile(path) || (operator !== '-f' && isFolder(path))
      : undefined
    if (this.#replay) return exists
    if (setupKindOf(path) || CONDA.test(basename(path))) {
      if (exists) this.#testedSetup = { path, line: this.walk.place.line }
      return undefined
    }
    this.mention(word, 'test', state)
    // As in `[ -d venv ] || python -m venv venv`. Any other file may come or go while the script runs.
    return exists && (kindOf(path) !== 'folder' || environmentHolding(path, state.cwd)) ? true : undefined
  }

  mention(word: string, use: Use, state: ShellState): void {
    if (this.#replay || word === '' || word === '/') return
    const isText = use === 'text' && /\s|^-/.test(word)
    // Many programs expand a ~ that the shell has left.
    for (const each of isText ? pathsInText(word) : [withHome(word)]) {
      const path = pathFrom(state.cwd, each)
      const environment = path.startsWith('/') && environmentHolding(path, state.cwd)
      if (environment) this.environments.note(environment, { isNeeded: true })
      else if (use !== 'remove' && use !== 'enter' && !isWithin(state.cwd, path) && kindOf(path) !== 'folder')
        this.environments.note(path, { isNeeded: !isBase(path) })
      else this.mentions.push({ path, use, place: this.walk.place, cwd: state.cwd })
    }
  }

  run(call: Call): ShellState[] {
    const { words, state } = call
    const [program = ''] = words
    const isModule = program === 'module' || program === 'ml'
    if (!isModule && !this.#replay) this.modules.use(state)
    if (program === 'source' || program === '.') return this.#source(call)
    if (isModule) this.#change(words, this.modules.follow(words, state))
    else if (program === 'deactivate') state.venv = undefined
    else if (CONDA.test(basename(program))) this.#conda(call)
    else if (!this.#replay) this.#start(call)
    return [state]
  }

  readLoginProfile(state: ShellState): ShellState {
    const file = loginProfile()
    return file ? this.#readProfile(file, state).state : state
  }

  #object(reason: string): void {
    this.obstacles.push({ place: this.walk.place, reason })
  }

  #change(words: string[], complaint: string | undefined): void {
    if (complaint) this.#object(complaint)
    this.#replay?.push(words)
    this.#checkCondition()
  }

  #checkCondition(): void {
    const tested = this.#testedSetup
    if (tested && this.walk.isUnderConditionOn(tested.line))
      this.#object(`this depends on a test for ${tested.path}, which a host does not have: take the test out`)
  }

  #variable(state: ShellState): (name: string) => string {
    return (name) => state.variables.get(name)?.[0] ?? process.env[name] ?? ''
  }

  #conda(call: Call): void {
    const { words, state } = call
    const [program = '', verb, ...rest] = words
    const onPath = state.variables
      .get('PATH')?.[0]
      ?.split(':')
      .map((folder) => join(folder, program))
    const file = program.includes('/') ? pathFrom(state.cwd, program) : onPath?.find(isFile)
    if (file) this.environments.noteInstallation(file)
    if (program.includes('/') && isKnown(program) && !this.#replay) this.environments.programs.add(program)
    if (verb !== 'run') {
      const complaint = this.environments.follow(words, state, this.#variable(state))
      if (verb?.endsWith('activate')) this.#change(['conda', ...words.slice(1)], complaint)
      else if (complaint) this.lost(complaint)
      else if (call.isCaptured && /^(env|list)$/.test(verb ?? '')) this.lost('what conda lists is known only at home')
      return
    }
    const inside = copyOf(state)
    while (rest[0]?.startsWith('-')) {
      const [option = '', attached] = (rest.shift() ?? '').split('=')
      if (!/^(-[npr]|--(name|prefix|cwd|root-prefix))$/.test(option)) continue
      const value = attached ?? rest.shift() ?? ''
      if (option === '--cwd') this.walk.call({ ...call, words: ['cd', value], state: inside })
      else if (option === '-r' || option === '--root-prefix') this.environments.noteInstallation(value)
      else this.#change([], this.environments.activate(value, inside, this.#variable(state)))
    }
    this.#start({ ...call, words: rest, state: inside })
  }

  #source({ words: [, word = '', ...args], state }: Call): ShellState[] {
    const path = pathFrom(state.cwd, word)
    const stand = (commands: string[][]): ShellState[] => {
      const typed = /^[/\0]/.test(word) ? word : `${state.cwd}/${word}`
      if (!this.#replay) this.sourced.set(shown([typed, ...args].join(' ')), commands)
      return [state]
    }
    const [kind, activation] = [setupKindOf(path), activationBy(word, path, args)]
    if (kind === 'conda' || (activation && word.includes('/'))) this.environments.noteInstallation(path)
    if (activation) this.#change(activation, this.environments.follow(activation, state, this.#variable(state)))
    if (activation || kind === 'conda' || kind === 'system') return stand(activation ? [activation] : [])
    if (this.#replay) return isFile(path) ? this.walk.file(smallTextOf(path) ?? '', state, path) : [state]
    if (kind === 'profile') {
      const after = this.#readProfile(path, state)
      stand(after.commands)
      return [after.state]
    }
    this.mention(word, 'read', state)
    const files = word.startsWith(UNKNOWN) && !word.includes('/') ? [] : matchesOf(path)
    if (files.length > FILES_FOLLOWED || (files.length === 0 && !isKnown(path)))
      this.#object(`which file ${shown(word)} is, is known only when the script runs`)
    if (files.length === 0 || files.length > FILES_FOLLOWED) {
      this.variables.hasUnseenSource = true
      return [state]
    }
    return files.flatMap((file) => {
      const inside = copyOf(state)
      inside.variables.set('BASH_SOURCE', [file])
      if (args.length > 0) inside.args = [state.args[0] ?? '', ...args]
      const ends = this.walk.file(smallTextOf(file) ?? '', inside, nameOf(file))
      for (const end of ends)
        end.variables.set('BASH_SOURCE', state.variables.get('BASH_SOURCE') ?? [state.args[0] ?? ''])
      return ends.map((end) => ({ ...end, args: state.args }))
    })
  }

  /** A profile stays at home, as it may hold keys. Its modules, its environment and the variables that are read do not. */
  #readProfile(file: string, state: ShellState): { state: ShellState; commands: string[][] } {
    const commands: string[][] = []
    const functions = new Map(this.walk.functions)
    this.#replay = commands
    const ends = this.walk.file(smallTextOf(file) ?? '', copyOf(state), file)
    this.#replay = undefined
    const [end = state] = ends
    if (ends.some((other) => settingOf(other) !== settingOf(end)))
      this.#object(`what ${file} loads or activates is known only when it runs`)
    for (const name of this.walk.functions.keys()) {
      if (functions.has(name)) continue
      this.walk.functions.delete(name)
      this.#profileFunctions.add(name)
    }
    for (const [name, [value = '']] of end.variables) {
      if (state.variables.get(name)?.[0] === value) continue
      const isSame = ends.every(({ variables }) => variables.get(name)?.[0] === value)
      if (name === 'PATH') this.#searchPath = value.replace(UNKNOWN, () => this.#searchPath)
      else if (!(name in this.#surroundings.inherited) || (isSame && isKnown(value)))
        this.variables.fromProfile.set(name, isSame ? value : UNKNOWN)
    }
    const distinct = commands.filter((command, at) => `${command}` !== `${commands[at - 1]}`)
    return { state: { ...state, modules: end.modules, conda: end.conda, venv: end.venv }, commands: distinct }
  }

  #start(call: Call): void {
    const { words, state, isCaptured } = call
    const [program = '', ...args] = words
    const name = basename(program)
    const reason = whyOnlyAtHome(call)
    if (reason) return this.#object(reason)
    if (CONDA.test(name)) return this.#conda(call)
    if (name === 'srun') return this.#srun(call)
    if (name === 'scontrol' || REPORTING_COMMANDS.includes(name)) return
    if (name === 'printenv')
      for (const variable of args) if (!state.variables.has(variable)) this.outerVariable(variable, state)
    const file = this.#locate(program, state)
    const wrapped = wrappedBy(words)
    if (wrapped) {
      const hosts = isMpiLauncher(program) && otherHostsIn(wrapped.own)
      if (hosts) this.#object(`${name} names the machines ${hosts}`)
      for (const [word, use] of usesOf([program, ...wrapped.own])) this.mention(word, use, state)
      return this.#start({ ...call, words: name === 'xargs' ? [...wrapped.command, UNKNOWN] : wrapped.command })
    }
    if (readsNoFiles(program)) {
      if (isCaptured && /^(echo|printf)$/.test(name) && !this.walk.isInSubstitution)
        this.mention(` ${args.join(' ')}`, 'text', state)
      return
    }
    if (this.#followShell(call, file)) return
    if (isOpaque(words)) {
      this.#noteProgram(name, state)
      this.#noteUnnamedNeeds(call, file)
    }
    for (const [word, use] of usesOf(words)) this.mention(word, use, state)
  }

  #noteProgram(name: string, state: ShellState): void {
    if (!this.programFolders.has(state.cwd)) this.programFolders.set(state.cwd, this.walk.place)
    for (const hidden of Object.hasOwn(HIDDEN_FILES, name) ? (HIDDEN_FILES[name] ?? []) : [])
      this.mention(hidden, 'read', state)
    const active = [state.venv ?? [], state.conda[0] ?? []].flat()
    for (const path of active) if (isFolder(path)) this.environments.note(path, { isNeeded: !isBase(path) })
    if (active.every((path) => !isFolder(path)) && /^(i?python[\d.]*|pip\d?|jupyter.*)$/.test(name))
      this.usesBareInterpreter = true
  }

  /** At home a program gets all of the shell's variables, and the user's libraries. `file` is its own, if that is the user's. */
  #noteUnnamedNeeds({ words, state, input = '' }: Call, file: string | undefined): void {
    const [program = '', ...args] = words
    const files = [file ?? [], args.map((arg) => pathFrom(state.cwd, arg))].flat().filter(isKnown)
    // A cluster's own modules put their folders in such lists too, and a host has others.
    const listsOwnFolder = (name: string): boolean =>
      (this.variables.peek(name, state) ?? '').split(':').some((part) => part !== '' && isUsersOwn(part, state))
    const code = [input, ...args, ...files.map((each) => getOrAdd(this.#code, each, () => codeOf(each)))].join('\n')
    for (const path of [...userLibrariesOf(code, state), ...privateFilesNamedIn(code, state.cwd)])
      this.mention(path, 'read', state)
    const names = [...libraryListsOf(basename(program)).filter(listsOwnFolder), ...variablesReadIn(code)]
    for (const name of names.filter((each) => !state.variables.has(each))) {
      this.outerVariable(name, state)
      this.exported(name, this.variables.taken.get(name) ?? '', state)
    }
  }

  /** Returns the program's file, if that is the user's own. */
  #locate(program: string, state: ShellState): string | undefined {
    if (program.includes('/')) {
      this.mention(program, 'read', state)
      return pathFrom(state.cwd, program)
    }
    if (this.#profileFunctions.has(program) || `BASH_FUNC_${program}%%` in process.env)
      this.#object(`${program} is a function of your shell or its profile, which does not travel`)
    if (
      !isKnown(program) ||
      this.#software.some((top) => [top, `${top}/bin`].some((bin) => isFile(join(bin, program))))
    )
      return undefined
    const origin = originOf(program, state, this.#searchPath)
    if (origin.kind === 'none' || !isOpaque([program])) return undefined
    if (origin.kind === 'system' || (origin.kind === 'shell' && origin.hostMayHave)) this.hostPrograms.add(program)
    if (origin.kind === 'system') return undefined
    const { file } = origin
    const environment = environmentHolding(file, state.cwd)
    if (origin.kind === 'named') {
      this.mention(file, 'read', state)
      return environment ? undefined : file
    }
    if (origin.module) {
      if (!state.modules.some((module) => baseOf(module) === baseOf(origin.module ?? '')))
        this.shellModules.add(origin.module)
    } else if (environment) {
      if (state.modules.length === 0) this.shellEnvironments.add(environment)
    } else if (!origin.hostMayHave)
      this.#object(`${program} is ${file}, which no host has: send it with --software ${dirname(file)}`)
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
      this.walk.text(text, child(rest.length > 0 ? rest : [program]))
      return true
    }
    const path = isShell && first !== undefined ? pathFrom(state.cwd, first) : file
    const script = path && isKnown(path) && !environmentHolding(path, state.cwd) ? smallTextOf(path) : undefined
    if (!path || script === undefined || isWithin(path, '/usr') || !(isShell || isShellScript(path, script)))
      return false
    this.mention(path, 'read', state)
    const inside = child([first ?? '', ...rest])
    inside.variables.delete('BASH_SOURCE')
    this.walk.file(script, inside, nameOf(path))
    return true
  }

  #srun(call: Call): void {
    const state = copyOf(call.state)
    const { SLURM_NTASKS, SLURM_NTASKS_PER_NODE = '1' } = this.#surroundings.given
    const allocated = state.variables.get('SLURM_NTASKS')?.[0] ?? SLURM_NTASKS ?? SLURM_NTASKS_PER_NODE
    const { command, folder, input = '', logs, complaint } = readSrun(call.words, allocated)
    if (complaint) return this.#object(complaint)
    for (const log of logs) this.mention(log, 'write', state)
    this.mention(input, 'read', state)
    if (folder) this.walk.call({ ...call, words: ['cd', folder], state })
    this.#start({ ...call, words: command, state })
  }
}

function nameOf(file: string): string {
  return isWithin(file, process.cwd()) ? file.slice(process.cwd().length + 1) : file
}
