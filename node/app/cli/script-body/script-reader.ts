/**
 * Reads what a batch script needs of its surroundings: modules, environments, variables and files. It follows the
 * shell scripts that it starts or sources too. What cannot be had at another site becomes an obstacle, with its line.
 */
import { basename, join } from 'node:path'
import { isWithin } from '../../../../protocols/mount-rules.ts'
import type { StandIns } from '../../../../protocols/stand-ins.ts'
import { isFile, isFolder, smallTextOf } from '../../../base/optional-files.ts'
import { kindOf } from '../../software/environments.ts'
import { withHome } from '../home-path.ts'
import { environmentHolding } from './conda-places.ts'
import { CONDA, EnvironmentCommands, isBase } from './environment-commands.ts'
import type { Mention, Obstacle, Place, Use } from './findings.ts'
import { matchesOf, nameOf, pathsInText } from './home-files.ts'
import { ModuleCommands } from './module-commands.ts'
import { OuterVariables, type Surroundings } from './outer-variables.ts'
import { ProgramCalls, type Reader } from './program-calls.ts'
import { activationBy, loginProfile, setupKindOf } from './setup-files.ts'
import type { Call, Listener } from './shell-listener.ts'
import { copyOf, isKnown, pathFrom, type ShellState, settingOf, shown, UNKNOWN } from './shell-state.ts'
import { ShellWalk } from './shell-walk.ts'

const FILES_FOLLOWED = 10

export class ScriptReader implements Listener, Reader {
  readonly obstacles: Obstacle[] = []
  /** In the script's order. */
  readonly mentions: Mention[] = []
  /** The variables that it reads and nothing sets, each with where it first does. */
  readonly unset = new Map<string, Place>()
  readonly sourced = new Map<string, NonNullable<StandIns['sourced']>[number]['commands']>()
  readonly modules = new ModuleCommands()
  readonly environments = new EnvironmentCommands()
  readonly variables: OuterVariables
  readonly programs: ProgramCalls
  readonly walk = new ShellWalk(this)
  readonly #surroundings: Surroundings
  /** While a profile is read: the commands of it that a host must repeat. */
  #replay: string[][] | undefined
  /** A file that does not travel, and that the script has just tested for. */
  #testedSetup: { path: string; line: number } | undefined

  /** `software` are the folders that --software names. */
  constructor(surroundings: Surroundings, software: string[]) {
    this.#surroundings = surroundings
    this.programs = new ProgramCalls(this, surroundings, software)
    this.variables = new OuterVariables(surroundings)
  }

  lost(reason: string): void {
    if (!this.#replay) this.object(reason)
  }

  exits(): void {
    this.#checkCondition()
  }

  outerVariable(name: string, state: ShellState): string | undefined {
    if (this.#replay) return name === 'PS1' ? undefined : this.variables.peek(name, state)
    this.modules.use(state)
    const value = this.variables.read(name, state, (reason) => this.object(reason))
    if (value === undefined && !this.unset.has(name)) this.unset.set(name, this.walk.place)
    return value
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
    const { place, isUnderCondition: isConditional } = this.walk
    const isText = use === 'text' && /\s|^-/.test(word)
    // Many programs expand a ~ that the shell has left.
    for (const each of isText ? pathsInText(word) : [withHome(word)]) {
      const path = pathFrom(state.cwd, each)
      const environment = path.startsWith('/') && environmentHolding(path, state.cwd)
      if (environment) this.environments.note(environment, { isNeeded: true })
      else if (use !== 'remove' && use !== 'enter' && !isWithin(state.cwd, path) && kindOf(path) !== 'folder')
        this.environments.note(path, { isNeeded: !isBase(path) })
      else this.mentions.push({ path, use, place, cwd: state.cwd, isConditional })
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
    else if (CONDA.test(basename(program))) this.followConda(call)
    else if (!this.#replay) this.programs.start(call)
    return [state]
  }

  readLoginProfile(state: ShellState): ShellState {
    const file = loginProfile()
    return file ? this.#readProfile(file, state).state : state
  }

  object(reason: string): void {
    this.obstacles.push({ place: this.walk.place, reason })
  }

  followConda(call: Call): void {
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
    this.programs.start({ ...call, words: rest, state: inside })
  }

  #change(words: string[], complaint: string | undefined): void {
    if (complaint) this.object(complaint)
    this.#replay?.push(words)
    this.#checkCondition()
  }

  #checkCondition(): void {
    const tested = this.#testedSetup
    if (tested && this.walk.isUnderConditionOn(tested.line))
      this.object(`this depends on a test for ${tested.path}, which a host does not have: take the test out`)
  }

  #variable(state: ShellState): (name: string) => string {
    return (name) => state.variables.get(name)?.[0] ?? process.env[name] ?? ''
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
      this.object(`which file ${shown(word)} is, is known only when the script runs`)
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
      this.object(`what ${file} loads or activates is known only when it runs`)
    for (const name of this.walk.functions.keys()) {
      if (functions.has(name)) continue
      this.walk.functions.delete(name)
      this.programs.profileFunctions.add(name)
    }
    for (const [name, [value = '']] of end.variables) {
      if (state.variables.get(name)?.[0] === value) continue
      const isSame = ends.every(({ variables }) => variables.get(name)?.[0] === value)
      if (name === 'PATH') this.programs.searchPath = value.replace(UNKNOWN, () => this.programs.searchPath)
      else if (!(name in this.#surroundings.inherited) || (isSame && isKnown(value)))
        this.variables.fromProfile.set(name, isSame ? value : UNKNOWN)
    }
    const distinct = commands.filter((command, at) => `${command}` !== `${commands[at - 1]}`)
    return { state: { ...state, modules: end.modules, conda: end.conda, venv: end.venv }, commands: distinct }
  }
}
