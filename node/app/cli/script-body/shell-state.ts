/** What is known of a shell at one point of one way through a script. */
import { resolve } from 'node:path'

/** Stands in a text for a part that only the running script will know. No shell value can hold it. */
export const UNKNOWN = '\0'
/** An unknown part that stands for every file that it matches. */
export const WILDCARD = '\0\0'
/** An unknown part that is in no file's name yet, such as the job's id. */
export const FRESH = '\0\u{10ffff}'

/** Past this many ways through a script, those that have the same software and folder count as one. */
const WAYS_KEPT_APART = 32

export interface ShellState {
  /** Those that the script has set. A plain variable is a list of one, and one that was unset is an empty list. */
  variables: Map<string, string[]>
  /** From `$0` on. */
  args: string[]
  cwd: string
  modules: string[]
  /** The paths of the conda environments that were activated, the latest first. */
  conda: string[]
  venv?: string
  /** Whether the last command succeeded, and what it printed. */
  succeeded?: boolean
  output: string
}

export function isKnown(text: string): boolean {
  return !text.includes(UNKNOWN)
}

export function namesNothing(path: string): boolean {
  return !isKnown(path) && /^[\0/]+$/.test(path)
}

/** For a message. */
export function shown(text: string): string {
  return text.replaceAll(FRESH, UNKNOWN).replace(/\0+/g, '*')
}

/** The absolute path of a word. One that starts with an unknown part is taken to be relative. */
export function pathFrom(cwd: string, word: string): string {
  const isPlaced = (cwd.startsWith('/') || word.startsWith('/')) && !/^\0.*\/\.\.(\/|$)/s.test(word)
  return isPlaced ? resolve(cwd, word) : UNKNOWN
}

export function copyOf(state: ShellState): ShellState {
  return { ...state, variables: new Map(state.variables) }
}

/** A text that stands for any of these. */
export function anyOf(texts: string[]): string {
  const [first = '', ...others] = texts
  if (others.every((other) => other === first)) return first
  let length = 0
  while (length < first.length && others.every((other) => other[length] === first[length])) length++
  return first.slice(0, length) + UNKNOWN
}

function signatureOf(state: ShellState): string {
  return JSON.stringify([settingOf(state), state.succeeded, state.args, [...state.variables]])
}

export function settingOf({ cwd, modules, conda, venv }: ShellState): string {
  return JSON.stringify([cwd, modules, conda, venv])
}

export function fewest(states: ShellState[]): ShellState[] {
  if (states.length < 2) return states
  const distinct = [...new Map(states.map((state) => [signatureOf(state), state])).values()]
  if (distinct.length <= WAYS_KEPT_APART) return distinct
  const groups = new Map<string, ShellState>()
  for (const state of distinct) {
    const known = groups.get(settingOf(state))
    groups.set(settingOf(state), known ? merged(known, state) : state)
  }
  return [...groups.values()]
}

export function merged(one: ShellState, other: ShellState): ShellState {
  const either = (a: string[] = [], b: string[] = []): string[] =>
    (a.length > b.length ? a : b).map((_, at) => anyOf([a[at] ?? '', b[at] ?? '']))
  const names = new Set([...one.variables.keys(), ...other.variables.keys()])
  return {
    ...one,
    variables: new Map([...names].map((name) => [name, either(one.variables.get(name), other.variables.get(name))])),
    args: either(one.args, other.args),
    succeeded: one.succeeded === other.succeeded ? one.succeeded : undefined,
  }
}
