/**
 * Runs Lmod or Environment Modules, in a login shell, as only that is sure to have `module` and its search path.
 * The shell has the node's own variables and never a task's. Names reach it as arguments, and are never shell text.
 */

import { spawn } from 'node:child_process'
import { orElse } from '../../base/errors.ts'

const TIMEOUT_MS = 300_000
const KEPT_ERROR_LENGTH = 4_000

/** A `setup` is meant for compute hosts, so it is run here only if it could bear on modules. */
const MAY_SET_UP_MODULES = /module|lmod|\bml\b|(^|[\s;&|])(\.|source)\s/i

/**
 * What the profile or the setup has loaded is taken out, so that a task gets what it names. Sticky modules are the
 * site's base for all others, and `pb_load_base` brings them back.
 */
const PREAMBLE = `
pb_setup=$1; shift; pb_arguments=("$@"); set --
eval "$pb_setup"
set +eu
type module > /dev/null 2>&1 || . "$MODULESHOME/init/bash" 2> /dev/null || { printf 'none\\0' >&3; exit; }
[ -z "$LOADEDMODULES" ] || module purge 2> /dev/null
pb_base=$LOADEDMODULES
[ -z "$pb_base" ] || module --force purge 2> /dev/null
pb_load_base() { [ -z "$pb_base" ] || module load \${pb_base//:/ }; }
pb_say() { printf '%s\\0' "$@" >&3; }
pb_say found
printf '\\0' >&2
`

export interface ShellAnswer {
  /** What the script gave to `pb_say`. */
  words: string[]
  /** The end of what it printed on standard error, in one line. */
  complaint: string
}

/** The script finds `args` in `pb_arguments`. Resolves to undefined if this machine has no module system. */
export function inModuleShell(
  script: string,
  args: string[],
  { setup = '', signal }: { setup?: string; signal?: AbortSignal },
): Promise<ShellAnswer | undefined> {
  const words = ['-lc', PREAMBLE + script, 'peerbatch', MAY_SET_UP_MODULES.test(setup) ? setup : '', ...args]
  const shell = spawn('bash', words, { cwd: '/', detached: true, stdio: ['ignore', 'ignore', 'pipe', 'pipe'] })
  const end = (): void => void orElse(false, () => shell.pid !== undefined && process.kill(-shell.pid, 'SIGKILL'))
  const timer = setTimeout(end, TIMEOUT_MS)
  // A profile that is killed can leave a lock behind, as pyenv's does. So a shell that is not wanted is left to end by itself.
  const leave = (): void => {
    for (const pipe of shell.stdio) pipe?.destroy()
    shell.unref()
    timer.unref()
  }
  signal?.addEventListener('abort', leave)
  const said: Buffer[] = []
  let errors = ''
  shell.stdio[3]?.on('data', (chunk: Buffer) => said.push(chunk))
  shell.stderr?.on('data', (chunk: Buffer) => {
    errors = (errors + chunk).slice(-KEPT_ERROR_LENGTH)
  })
  // A profile may leave a program in the background, such as ssh-agent, which keeps the pipes open.
  shell.on('exit', () => setTimeout(() => shell.stdio.map((pipe) => pipe?.destroy()), 1_000).unref())
  return new Promise<ShellAnswer | undefined>((resolve, reject) => {
    shell.on('error', (error: NodeJS.ErrnoException) => (error.code === 'ENOENT' ? resolve(undefined) : reject(error)))
    shell.on('close', (_code, killedBy) => {
      const [first, ...words] = Buffer.concat(said).toString().split('\0').slice(0, -1)
      // What the profile printed comes before the NUL.
      const complaint = errors.replace(/^.*\0/s, '').replace(/\s+/g, ' ').trim()
      if (first === 'none') resolve(undefined)
      else if (killedBy) reject(new Error('the login shell that runs `module` did not end in time'))
      else if (first === 'found') resolve({ words, complaint })
      else reject(new Error(`the login shell ended before it could run \`module\`: ${complaint || 'it gave no cause'}`))
    })
  }).finally(() => {
    clearTimeout(timer)
    signal?.removeEventListener('abort', leave)
  })
}
