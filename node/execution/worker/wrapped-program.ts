/**
 * Puts a program behind the programs that isolate it. Those run with the worker's rights, so the task's variables pass
 * them under other names, and take effect last: LD_PRELOAD or PATH would otherwise run its code too early.
 * No text of the task's becomes shell text, and no secret shows in the list of processes.
 */
import type { Program } from '../processes/program.ts'
import { SEARCH_PATH } from './local-plan.ts'

/** Where the programs before the task's own are looked for. */
export const WRAPPERS_PATH = `${SEARCH_PATH}:/usr/bin:/bin:/usr/sbin:/sbin`

const SET_ON_THE_WAY = ['PATH', 'PWD', 'OLDPWD', 'SHLVL', '_']

/** Once it is past `prefix`, the program writes a line to descriptor 3, and closes it. */
export function wrap({ command, cwd, env, secrets = [] }: Program, prefix: string[], isIsolated: boolean): Program {
  const carriers = Object.entries(env).map(([name, value], at) => [`V${at}`, `${name}=${value}`] as const)
  const words = (areSecret: boolean): string =>
    Object.keys(env)
      .flatMap((name, at) => (secrets.includes(name) === areSecret ? `"$V${at}"` : []))
      .join(' ')
  // Arguments can be seen for a moment, so the shell itself sets secrets, and env removes only what else it had.
  const unwanted = [...carriers.map(([name]) => name), ...SET_ON_THE_WAY].filter((name) => !secrets.includes(name))
  const start =
    secrets.length > 0
      ? `set -- ${words(false)} "$@"; export ${words(true)}; exec env -u ${unwanted.join(' -u ')} --`
      : `exec env -i -- ${words(false)}`
  const script = [
    // When the whole machine is short of memory, the kernel should pick this rather than the node.
    ...(isIsolated ? ['{ echo 500 > /proc/self/oom_score_adj; } 2> /dev/null'] : []),
    'echo >&3 && exec 3>&- && cd -- "$1" && shift || exit 126',
    `${start} "$@"`,
  ].join('\n')
  // env would take a program with an equals sign in its name for one more variable.
  const program = command[0]?.includes('=') ? ['nice', '-n', '0', '--', ...command] : command
  return {
    command: [...prefix, '/bin/sh', '-c', script, 'peerbatch', cwd, ...program],
    // The task enters its folder by its own rights.
    cwd: '/',
    env: { PATH: WRAPPERS_PATH, ...Object.fromEntries(carriers) },
  }
}
