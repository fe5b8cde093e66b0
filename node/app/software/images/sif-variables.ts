/**
 * A SIF's variables are set by shell scripts, which may do anything, such as `conda activate`. So they are run, by the
 * image's own shell, in a sandbox that holds only the image: none of the user's files, variables, keys or network.
 */
import { execFile } from 'node:child_process'
import { readdirSync, readlinkSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { ActionError, errorCode } from '../../../base/errors.ts'
import { withAdvice } from '../../../execution/isolation/sandbox-failures.ts'
import { SYSCALL_FILTER } from '../../../execution/isolation/syscall-filter.ts'
import { ImageError } from './image-error.ts'
import { variablesOf } from './manifests.ts'

const TIMEOUT_SECONDS = 60
const DEFAULT_PATH = ['/usr/local/sbin', '/usr/local/bin', '/usr/sbin', '/usr/bin', '/sbin', '/bin']
const MOUNTED = ['dev', 'proc', 'tmp']
/** These describe the shell that ran the scripts, not the image. */
const OF_THE_SHELL = /^(HOME|PWD|OLDPWD|SHLVL|_|PS1|PROMPT_COMMAND|BASH_FUNC_.*)$/
const END = 'PEERBATCH_END=1'

/** Apptainer's own interpreter knows `source`, which dash does not. */
const SCRIPT = `
command -v source > /dev/null || eval 'source() { . "$@"; }'
peerbatch_env=$(command -v env)
for peerbatch_script in /.singularity.d/env/*.sh; do
  if [ -f "$peerbatch_script" ]; then . "$peerbatch_script" >&2 < /dev/null; fi
done
exec "$peerbatch_env" -0 ${END}`

export async function readSifVariables(
  root: string,
  shell: string,
  signal: AbortSignal,
): Promise<Record<string, string>> {
  // The image's own /dev, /proc or /tmp could be a link, so nothing is mounted on them.
  const image = readdirSync(root, { withFileTypes: true })
    .filter(({ name }) => !MOUNTED.includes(name))
    .flatMap((entry) => {
      const path = join(root, entry.name)
      return [...(entry.isSymbolicLink() ? ['--symlink', readlinkSync(path)] : ['--ro-bind', path]), `/${entry.name}`]
    })
  const args = [
    ['--unshare-all', '--new-session', '--die-with-parent', '--cap-drop', 'ALL', '--seccomp', '0'],
    ['--proc', '/proc', '--remount-ro', '/proc', '--dev', '/dev', '--tmpfs', '/tmp', ...image, '--chdir', '/'],
    ['--setenv', 'PATH', DEFAULT_PATH.join(':'), '--setenv', 'HOME', '/tmp', '--', shell, '-c', SCRIPT],
  ].flat()
  const running = promisify(execFile)('bwrap', args, {
    env: { PATH: process.env.PATH },
    timeout: TIMEOUT_SECONDS * 1000,
    killSignal: 'SIGKILL',
    signal,
  })
  running.child.stdin?.on('error', () => {}).end(SYSCALL_FILTER)
  const { stdout } = await running.catch((error) => {
    throw explained(error)
  })
  const lines = stdout.split('\0')
  if (!lines.includes(END)) throw scriptFault('ended the shell')
  const variables = variablesOf(lines.filter((line) => line !== END && !OF_THE_SHELL.test(line.split('=', 1).join())))
  // Apptainer also keeps the usual folders on the PATH.
  return { ...variables, PATH: [...new Set([...(variables.PATH?.split(':') ?? []), ...DEFAULT_PATH])].join(':') }
}

function explained(error: Error & { stderr?: string; killed?: boolean }): Error {
  if (errorCode(error) === 'ENOENT')
    return new ActionError("a SIF file's variables are read in a sandbox: install bubblewrap")
  if (error.killed) return scriptFault(`did not end within ${TIMEOUT_SECONDS} s`)
  const said = error.stderr?.trim().split('\n').at(-1)?.slice(0, 300) || `status ${errorCode(error)}`
  if (said.startsWith('bwrap: execvp')) {
    return new ImageError(
      `its shell cannot run here to set its variables (${said}). Submit it from a machine of its architecture`,
    )
  }
  if (said.startsWith('bwrap: ')) {
    return new ActionError(`a SIF file's variables are read in a sandbox, which did not start: ${withAdvice(said)}`)
  }
  return scriptFault(`failed (${said})`)
}

function scriptFault(fault: string): ImageError {
  return new ImageError(`its scripts in /.singularity.d/env ${fault}. Correct its %environment, and build it again`)
}
