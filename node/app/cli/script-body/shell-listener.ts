/** What a walk through a shell script tells its listener, and asks of it. */
import type { Use } from './findings.ts'
import type { ShellState } from './shell-state.ts'

export interface Call {
  words: string[]
  state: ShellState
  /** A here-document that it is given. */
  input?: string
  /** Whether the script takes what it prints, or sends that to a file. */
  isCaptured: boolean
}

export interface Listener {
  /** A variable that the script has not set. */
  outerVariable(name: string, state: ShellState): string | undefined
  /** Any command that is not the shell's own, and `source`. */
  run(call: Call): ShellState[]
  mention(word: string, use: Use, state: ShellState): void
  /** Programs will find this in their environment. */
  exported(name: string, value: string, state: ShellState): void
  /** What a test such as `-f PATH` will say, if that is known. */
  testFile(operator: string, path: string, state: ShellState): boolean | undefined
  exits(): void
  /** Something that cannot be followed. */
  lost(reason: string): void
}
