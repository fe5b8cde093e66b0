/** Turns a launch into the program to spawn, and explains beforehand why one could not start. */
import { accessSync, closeSync, constants, openSync, readSync, statSync, writeFileSync } from 'node:fs'
import { homedir, userInfo } from 'node:os'
import { resolve } from 'node:path'
import type { Launch } from '../../../protocols/worker.ts'
import { asBatchScript } from '../scheduler-emulation.ts'
import { CannotStartError } from '../verdict.ts'
import type { TaskFolders } from './layout.ts'

/** Where a file lies that the task's sandbox does not show. */
export const NOWHERE = ''
const NOT_FOUND = 127
export const SEARCH_PATH = process.env.PATH || '/usr/local/bin:/usr/bin:/bin'
const USER = accountName()

export interface Program {
  command: string[]
  cwd: string
  env: Record<string, string>
}

/** The machine as a task sees it. */
export interface View extends TaskFolders {
  user: string
  accountHome: string
  searchPath: string
  /** What it calls its GPUs, if not what the machine does. */
  gpuDevices?: string[]
  /** Where the worker finds what the task calls `path`. Undefined if only the task itself may look. */
  locate(path: string): string | undefined
}

/** Whether the file exists is not a guest's business, so this says nothing of that. */
export function notShown(what: string): string {
  return `${what} lies outside what this site's sandbox shows: add it to inputs, or ask the site to share its folder`
}

/** That of a task that is not isolated. */
export function workersView({ task, home, tmp, script }: TaskFolders): View {
  return {
    task,
    home,
    tmp,
    script,
    user: USER,
    accountHome: homedir(),
    searchPath: SEARCH_PATH,
    locate: (path) => path,
  }
}

/** Call once the inputs are staged. */
export function prepareProgram(launch: Launch, view: View): Program {
  const cwd = launch.workdir ?? view.task
  const env = {
    PATH: view.searchPath,
    // A job that runs in place expects its owner's own setup.
    HOME: launch.workdir ? view.accountHome : view.home,
    USER: view.user,
    TMPDIR: view.tmp,
    ...launch.env,
    CUDA_VISIBLE_DEVICES: (view.gpuDevices ?? launch.gpuDevices).join(','),
  }
  const command = launch.command ?? writeScript(launch.script ?? '', view.locate(view.script) ?? '', view.script)
  const name = launch.batchScript?.shell ?? command[0] ?? ''
  if (launch.workdir && !['folder', 'unknown'].includes(kindOf(view.locate(cwd)))) {
    throw new CannotStartError(name, `the workdir ${cwd} is not a folder at this site: create it, or name another`)
  }
  if ([...command, ...Object.values(env)].some((text) => text.includes('\0'))) {
    throw new CannotStartError(name, 'an argument or variable holds a NUL character: pass such data in a file')
  }
  const file = findProgram(name, cwd, env.PATH, view)
  if (file) checkInterpreter(name, file, cwd, view)
  const line = launch.command ? file && readStart(file) : launch.script
  const wanted = launch.batchScript?.shell ? undefined : programAfterEnv(line ?? '')
  if (wanted) findProgram(wanted, cwd, env.PATH, view)
  return { command: asBatchScript(launch, command), cwd, env }
}

/**
 * Names the interpreter in the command, as the kernel would, so that scripts also run from a noexec disk.
 * `seenAs` is the file's path for the task.
 */
export function writeScript(script: string, file: string, seenAs: string = file): string[] {
  const unmarked = script.replace(/^\uFEFF/, '')
  const text = /^[^\n]*\r\n/.test(unmarked) ? unmarked.replaceAll('\r\n', '\n') : unmarked
  writeFileSync(file, text, { mode: 0o700 })
  const [, interpreter = '/bin/sh', argument] = /^#![ \t]*(\S+)(.*)/.exec(text) ?? []
  return argument?.trim() ? [interpreter, argument.trim(), seenAs] : [interpreter, seenAs]
}

/** The interpreter in `#!/usr/bin/env NAME`. Were it missing, env would start, and end as if the task had failed. */
export function programAfterEnv(text: string): string | undefined {
  return /^#![ \t]*\S*\/env[ \t]+(?:-S[ \t]*)?(\w[\w.+-]*)(?:[ \t]|\r?\n|$)/.exec(text)?.[1]
}

/** Undefined if only trying will tell. */
function findProgram(name: string, cwd: string, searchPath: string, { locate }: View): string | undefined {
  const isPath = name.includes('/')
  const candidates = isPath ? [resolve(cwd, name)] : searchPath.split(':').map((dir) => resolve(cwd, dir, name))
  const kinds: Kind[] = []
  for (const path of candidates.map(locate)) {
    const kind = kindOf(path)
    if (kind === 'runnable' || kind === 'unknown') return path
    kinds.push(kind)
  }
  if (kinds.includes('file')) {
    throw new CannotStartError(name, 'it has no run bit: chmod +x it, or put its interpreter first in the command')
  }
  if (isPath && kinds.includes('folder')) throw new CannotStartError(name, 'it is a folder: name a program')
  if (isPath && locate(resolve(cwd, name)) === NOWHERE) throw new CannotStartError(name, notShown('it'), NOT_FOUND)
  if (isPath) {
    const fix = name.startsWith('/') ? 'install it there, or correct the path' : 'add it to inputs, or correct the path'
    throw new CannotStartError(name, `no such file at this site: ${fix}`, NOT_FOUND)
  }
  const fix = ['file', 'runnable'].includes(kindOf(locate(resolve(cwd, name))))
    ? `write ./${name} to run the file in the task's folder`
    : /\s/.test(name)
      ? 'a command runs with no shell, so give each argument apart, or use a script'
      : 'install it at this site, or add it to inputs and start its name with ./'
  throw new CannotStartError(name, `no such program on PATH: ${fix}`, NOT_FOUND)
}

/** The kernel reports a missing interpreter as if the program itself were missing. */
function checkInterpreter(name: string, file: string, cwd: string, { locate }: View): void {
  const interpreter = /^#![ \t]*([^ \t\n]+)/.exec(readStart(file))?.[1]
  if (!interpreter || ['runnable', 'unknown'].includes(kindOf(locate(resolve(cwd, interpreter))))) return
  const why = interpreter.endsWith('\r')
    ? 'it has Windows line endings: convert it with dos2unix'
    : locate(resolve(cwd, interpreter)) === NOWHERE
      ? notShown(`its interpreter ${interpreter}`)
      : `its interpreter ${interpreter} is not at this site: install it, or change the #! line`
  throw new CannotStartError(name, why, NOT_FOUND)
}

/** Empty for a program that may be run but not read. */
function readStart(file: string): string {
  let fd: number | undefined
  try {
    fd = openSync(file, 'r')
    const start = Buffer.allocUnsafe(256)
    return start.toString('utf8', 0, readSync(fd, start))
  } catch {
    return ''
  } finally {
    if (fd !== undefined) closeSync(fd)
  }
}

type Kind = 'unknown' | 'missing' | 'folder' | 'file' | 'runnable'

function kindOf(path: string | undefined): Kind {
  if (path === undefined) return 'unknown'
  let kind: 'missing' | 'file' = 'missing'
  try {
    const stats = statSync(path, { throwIfNoEntry: false })
    if (!stats) return kind
    if (stats.isDirectory()) return 'folder'
    kind = 'file'
    accessSync(path, constants.X_OK)
    return 'runnable'
  } catch {
    return kind
  }
}

function accountName(): string {
  try {
    return userInfo().username
  } catch {
    // Containers often run under a uid that has no entry in /etc/passwd.
    return process.env.USER ?? String(process.getuid?.())
  }
}
