/** What the few commands print with which scripts work out their paths. */
import { userInfo } from 'node:os'
import { basename, dirname } from 'node:path'
import { FRESH, isKnown, pathFrom, type ShellState, UNKNOWN } from './shell-state.ts'

/** A task has a /tmp of its own, and its $TMPDIR is as good as a folder in that. */
export const TEMPORARY: string = `/tmp/${FRESH}`

export function outputOf([name, ...args]: string[], { cwd }: ShellState): string {
  const [first = '', suffix] = args.filter((arg) => !arg.startsWith('-'))
  switch (name) {
    case 'pwd':
      return cwd
    case 'echo':
      return args[0]?.startsWith('-') ? UNKNOWN : args.join(' ')
    case 'date':
      return /^\+.*%[sST]/.test(first) ? FRESH : UNKNOWN
    case 'whoami':
      return userInfo().username
    case 'dirname':
      return first.includes('/') || isKnown(first) ? dirname(first) : UNKNOWN
    case 'basename':
      return isKnown(first) ? basename(first, suffix) : UNKNOWN
    case 'realpath':
    case 'readlink':
      return first.startsWith(UNKNOWN) ? UNKNOWN : pathFrom(cwd, first)
    case 'mktemp':
      if (args.includes('-p')) return `${first}/${FRESH}`
      return first && !args.includes('-t') ? first.replace(/X{3,}/, FRESH) : TEMPORARY
    default:
      return UNKNOWN
  }
}
