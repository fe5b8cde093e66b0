/**
 * The shell that is the first process of a kept sandbox, and starts one task after another in it.
 * It has no more rights than the tasks, and nothing that holds a limit rests on what it says.
 *
 * It reads orders, one on each line, and keeps their words only in variables and arguments, never as shell text:
 *
 *   +TEXT        a line of the next word, which holds a newline
 *   =NAME=VALUE  sets a variable, for this task and those after it
 *   -NAME        removes one
 *   c            starts a new command
 *   aWORD        adds a word to the command
 *   r            runs it, and answers with its exit code, and `left` if it left a process or a System V IPC object
 */

import type { Program } from '../processes/program.ts'
import { LAUNCHER_FOLDER, SANDBOX_WORKSPACE } from './bubblewrap.ts'

/** A shell reads a byte at a time, and copies the whole command for each word that it adds. */
const MOST = { words: 256, characters: 32 * 1024 }

/** Names that mean something to dash, bash or busybox, which would change the value or act on it. */
const SHELLS_OWN = new RegExp(
  `^(${[
    '_|peerbatch_.*|IFS|ENV|PS[0-4]|(OLD)?PWD|CDPATH|OPT(IND|ARG|ERR)|LINENO|SHLVL|PPID|E?UID|GROUPS|S?RANDOM|SECONDS',
    'BASH.*|SHELLOPTS|POSIX.*|TMOUT|MAIL.*|HIST.*|FUNC.*|COMP_.*|EPOCH.*|DIRSTACK|PIPESTATUS|(EXEC|GLOB)IGNORE|CHILD_MAX',
  ].join('|')})$`,
)

/**
 * Descriptor 4 leads to the worker. The logs are opened anew for each task, as one may have made them non-blocking.
 * The shell's own standard error is dropped, as it would report there that a signal had ended a task.
 * The lists of IPC objects stay open past their headings, which take longer to read than a short task takes to run.
 */
const SCRIPT = `exec 6>&2 2> /dev/null 5< /proc/sysvipc/shm 7< /proc/sysvipc/sem 8< /proc/sysvipc/msg
read -r peerbatch_line <&5 && read -r peerbatch_line <&7 && read -r peerbatch_line <&8 || exit
unset PATH PWD OLDPWD SHLVL _
trap : INT
peerbatch_word=
echo ready >&4
while IFS= read -r peerbatch_line <&4; do
  peerbatch_word=$peerbatch_word\${peerbatch_line#?}
  case $peerbatch_line in
    +*) peerbatch_word="$peerbatch_word
"; continue ;;
    =*) export "$peerbatch_word" ;;
    -*) unset -v "$peerbatch_word" ;;
    c) set -- ;;
    a*) set -- "$@" "$peerbatch_word" ;;
    r)
      exec > /proc/self/fd/1 6> /proc/self/fd/6
      (cd ${SANDBOX_WORKSPACE}/task || exit 126; unset PWD OLDPWD; exec "$@" 2>&6 4>&- 5>&- 6>&- 7>&- 8>&-)
      peerbatch_word=$?
      if kill -0 -1 || read -r peerbatch_line <&5 || read -r peerbatch_line <&7 || read -r peerbatch_line <&8
      then echo "$peerbatch_word left" >&4
      else echo "$peerbatch_word" >&4
      fi ;;
  esac
  peerbatch_word=
done`

export const LAUNCHER_COMMAND = [`${LAUNCHER_FOLDER}/sh`, '-c', SCRIPT]

export type Task = Pick<Program, 'command' | 'env'>

/** Whether a shell can start it exactly as it is. */
export function canLaunch({ command, env }: Task): boolean {
  let characters = command.reduce((sum, word) => sum + word.length, 0)
  for (const [name, value] of Object.entries(env)) {
    if (!/^[A-Za-z_]\w*$/.test(name) || SHELLS_OWN.test(name)) return false
    characters += name.length + value.length
  }
  return command.length <= MOST.words && characters <= MOST.characters && !command[0]?.startsWith('-')
}

/** The orders that run `task`, for a launcher whose last was `before`. */
export function ordersFor({ command, env }: Task, before: Task = { command: [], env: {} }): string {
  const isSameCommand =
    command.length === before.command.length && command.every((word, at) => word === before.command[at])
  const removed = Object.keys(before.env).filter((name) => !Object.hasOwn(env, name))
  const changed = Object.keys(env).filter((name) => env[name] !== before.env[name])
  return [
    ...removed.map((name) => order('-', name)),
    ...changed.map((name) => order('=', `${name}=${env[name]}`)),
    ...(isSameCommand ? [] : ['c\n', ...command.map((word) => order('a', word))]),
    'r\n',
  ].join('')
}

function order(kind: string, word: string): string {
  const lines = word.split('\n')
  return lines.map((line, at) => `${at < lines.length - 1 ? '+' : kind}${line}\n`).join('')
}
