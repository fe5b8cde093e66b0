/** Follows a script's `module` and `ml` commands, and gathers the lists of modules that it may have loaded. */
import { LIMITS } from '../../../../protocols/limits.ts'
import { ModuleName } from '../../../../protocols/software.ts'
import { providesModule } from '../../../../protocols/software-rules.ts'
import type { StandIns } from '../../../../protocols/stand-ins.ts'
import { isUsersOwn } from './home-files.ts'
import { isKnown, pathFrom, type ShellState, shown } from './shell-state.ts'

const LOADS = /^(load|add|lo|try-load|try-add)$/
const UNLOADS = /^(unload|rm|del|delete|remove|unlo)$/
const SWAPS = /^(swap|switch|sw)$/
const PURGES = /^(purge|reset)$/
const REPORTS = /^(list|li|av|avail|spider|show|display|whatis|help)$/
const CHANGES_NONE = /^(use|unuse|refresh|update|reload)$/
const OTHERS = /^(restore|r|save|s|is-loaded|is-avail|keyword|path|paths|source|sh-to-mod|(pre|ap)pend-path)$/
const OF_CONDA = /(^|\/)(ana|mini)?(conda|forge|mamba|mambaforge|micromamba)[\d-]*(\/|$|-)/i

/** Why a command cannot be followed. */
export type Complaint = string

export class ModuleCommands {
  readonly #numbers = new Map<string, number>()
  readonly #steps = new Map<string, { from: number; command: string; to: number }>()
  /** A list under which no command runs needs no site to have it. */
  readonly #used = new Set<number>()

  /** The script starts with these. */
  start(modules: string[]): void {
    this.#numbers.clear()
    this.#steps.clear()
    this.#used.clear()
    this.#numberOf(modules)
  }

  use({ modules }: ShellState): void {
    this.#used.add(this.#numberOf(modules))
  }

  follow(words: string[], state: ShellState): Complaint | undefined {
    const [verb = 'list', ...names] = wordsOfModule(words)
    if (REPORTS.test(verb)) return undefined
    const command = words.join(' ')
    if (!isKnown(command)) return `which modules \`${shown(command)}\` means is known only when the script runs`
    const after = listAfter(state.modules, verb, names.map(tidied))
    const own = verb === 'use' && names.map((name) => pathFrom(state.cwd, name)).find((path) => isUsersOwn(path, state))
    if (own) return `the module files in ${own} are your own, and no other site has them`
    if (!after) return `\`module ${verb}\` needs the module system at home`
    const odd = after.find((name) => !ModuleName.safeParse(name).success)
    if (odd !== undefined) return `no other site can be asked for a module that is called ${odd}`
    const from = this.#numberOf(state.modules)
    this.#steps.set(`${from} ${command}`, { from, command, to: this.#numberOf(after) })
    state.modules = after
    const isTooMany = this.#numbers.size > LIMITS.moduleSets || this.#steps.size > LIMITS.standInAnswers
    return isTooMany ? `it changes its modules in more than ${LIMITS.moduleSets} ways` : undefined
  }

  /** A module that only brings `conda` is not needed where the environments travel. */
  answers({ withoutConda }: { withoutConda: boolean }): Pick<StandIns, 'moduleSets' | 'moduleSteps'> {
    if (this.#steps.size === 0 && this.#numbers.has('')) return {}
    const moduleSets = [...this.#numbers].map(([list, number]) =>
      list.split(' ').filter((name) => name && this.#used.has(number) && !(withoutConda && bringsConda(name))),
    )
    return { moduleSets, moduleSteps: [...this.#steps.values()] }
  }

  #numberOf(modules: string[]): number {
    const key = modules.join(' ')
    const number = this.#numbers.get(key) ?? this.#numbers.size
    this.#numbers.set(key, number)
    return number
  }
}

export function bringsConda(module: string): boolean {
  return OF_CONDA.test(module)
}

/** The name without its version. */
export function baseOf(module: string): string {
  return module.replace(/\/\.?v?\d[^/]*$/, '')
}

/** `ml a -b` loads a and unloads b. That becomes the verb `ml`. */
function wordsOfModule([program, ...args]: string[]): string[] {
  const words = args.filter((word) => !(program === 'ml' ? /^(--.*|-[qt])$/ : /^-/).test(word))
  const isVerb = [LOADS, UNLOADS, SWAPS, PURGES, REPORTS, CHANGES_NONE, OTHERS].some((verbs) =>
    verbs.test(words[0] ?? ''),
  )
  return program === 'ml' && words.length > 0 && !isVerb ? ['ml', ...words] : words
}

function tidied(name: string): string {
  return name.replace(/\/(default)?$/, '')
}

function listAfter(list: string[], verb: string, names: string[]): string[] | undefined {
  if (PURGES.test(verb)) return []
  if (CHANGES_NONE.test(verb)) return list
  if (LOADS.test(verb)) return names.reduce((before, name) => replacing(before, baseOf(name), name), list)
  if (UNLOADS.test(verb)) return list.filter((module) => !names.some((name) => areSame(module, name)))
  if (SWAPS.test(verb) && names.length > 0) return replacing(list, baseOf(names[0] ?? ''), names.at(-1) ?? '')
  if (verb !== 'ml') return undefined
  const unloaded = names.flatMap((name) => (name.startsWith('-') ? name.slice(1) : []))
  const loaded = names.filter((name) => !name.startsWith('-'))
  return listAfter(listAfter(list, 'unload', unloaded) ?? [], 'load', loaded)
}

function areSame(one: string, other: string): boolean {
  return providesModule(one, other) || providesModule(other, one)
}

/** It takes the other's place, since in a hierarchy the later modules depend on that place. */
function replacing(list: string[], base: string, name: string): string[] {
  const at = list.findIndex((module) => baseOf(module) === base)
  return at < 0 ? [...list, name] : list.with(at, name)
}
