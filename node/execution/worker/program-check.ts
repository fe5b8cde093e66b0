/** Checks that a task's program can start, so that a task whose program cannot is told why, and how to mend it. */

import { accessSync, closeSync, constants, openSync, readSync, statSync } from 'node:fs'
import { normalize, resolve } from 'node:path'
import { isWithin, mountedPathOf } from '../../../protocols/mount-rules.ts'
import type { Launch } from '../../../protocols/worker.ts'
import { orElse } from '../../base/errors.ts'
import { SANDBOX_WORKSPACE, type Sandbox } from '../isolation/bubblewrap.ts'
import { PROGRAM_PATHS } from '../isolation/system-paths.ts'
import { followedHostPathOf, hostPathOf } from '../isolation/visibility.ts'
import { interpreterAfterEnv, type LaunchPlan } from '../launch-plan.ts'
import { CannotStartError } from '../verdict.ts'

/** Where a file lies that the task's sandbox does not show. */
const NOWHERE = ''
const NOT_FOUND = 127

/** Where the worker finds what the task calls `path`. Undefined if only the task itself may look. */
type Locate = (path: string) => string | undefined

/** Call once the inputs are staged. Throws a CannotStartError. */
export function checkProgram(launch: Launch, plan: LaunchPlan): void {
  const { program, cwd, env } = plan
  const locateOwn = locatorFor(plan, launch.isolation?.hidden ?? [])
  // A dataset's links may lead where the worker must not look for the task.
  const top = plan.sandbox ? `${SANDBOX_WORKSPACE}/task` : plan.workspace.task
  const isAttached = (path: string): boolean => {
    const inTask = mountedPathOf(path, { ...launch.mounts, [top]: '.' })
    return inTask !== undefined && plan.files.attached.some((each) => isWithin(inTask, each.path))
  }
  const locate: Locate = (path) => (isAttached(path) ? undefined : locateOwn(path))
  if (launch.workdir && !['folder', 'unknown'].includes(kindOf(locate(cwd)))) {
    throw new CannotStartError(program, `the workdir ${cwd} is not a folder at this site: create it, or name another`)
  }
  if (launch.cwd && !['folder', 'unknown'].includes(kindOf(locate(cwd)))) {
    throw new CannotStartError(program, `its cwd ${cwd} is not a folder: add it to mounts, or name another`)
  }
  const file = findProgram(program, cwd, env.PATH ?? '', locate)
  const start = file ? orElse('', () => readStart(file)) : ''
  checkInterpreter(program, start, cwd, locate)
  const interpreter = launch.command && !launch.batchScript?.shell ? interpreterAfterEnv(start) : plan.envInterpreter
  if (interpreter) findProgram(interpreter, cwd, env.PATH ?? '', locate)
}

/** To a program, a file that the sandbox hides is missing. If its standard error complains of one, this explains it. */
export function explainHiddenFile(stderr: string, sandbox: Sandbox): string | undefined {
  const complaints = stderr.split('\n').filter((line) => /no such file|not found|does not exist/i.test(line))
  const paths = complaints.flatMap((line) => line.match(/(?<![\w./-])\/[^\s'"`:,()]+/g) ?? [])
  const hidden = paths.findLast((path) => !/^\/(proc|dev|sys)\//.test(path) && !hostPathOf(normalize(path), sandbox))
  return hidden && notShown(hidden)
}

/** Whether the file exists is not a guest's business, so this says nothing of that. */
function notShown(what: string): string {
  return `${what} lies outside what this site's sandbox shows: add it to inputs or software, or ask the site to share its folder`
}

function locatorFor({ account, sandbox, view, workspace }: LaunchPlan, secrets: string[]): Locate {
  if (sandbox?.image || sandbox?.software?.length) return (path) => followedHostPathOf(path, sandbox) ?? NOWHERE
  if (sandbox) return (path) => hostPathOf(path, sandbox) ?? NOWHERE
  if (view && account.kind !== 'runner') return () => undefined
  if (view) {
    const shown = { mounts: [{ source: '/', target: '/' }], software: view }
    const isInProject = (path: string): boolean =>
      view.some(({ target, isPartial }) => isPartial && isWithin(path, target))
    return (path) => (isInProject(path) ? undefined : followedHostPathOf(path, shown))
  }
  if (account.kind === 'runner') return (path) => path
  // The worker can see more than the task, and must not tell it what: it looks only where everyone can.
  const isPublic = (path: string): boolean =>
    PROGRAM_PATHS.some((top) => isWithin(path, top)) && !secrets.some((secret) => isWithin(path, secret))
  return (path) => (isWithin(path, workspace.root) || isPublic(path) ? path : undefined)
}

/** Undefined if only trying will tell. */
function findProgram(name: string, cwd: string, searchPath: string, locate: Locate): string | undefined {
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
      : 'bring it with --software or in the image, or add it to inputs and start its name with ./'
  throw new CannotStartError(name, `no such program on PATH: ${fix}`, NOT_FOUND)
}

/** The kernel reports a missing interpreter as if the program itself were missing. */
function checkInterpreter(name: string, start: string, cwd: string, locate: Locate): void {
  const interpreter = /^#![ \t]*([^ \t\n]+)/.exec(start)?.[1]
  if (!interpreter || ['runnable', 'unknown'].includes(kindOf(locate(resolve(cwd, interpreter))))) return
  const why = interpreter.endsWith('\r')
    ? 'it has Windows line endings: convert it with dos2unix'
    : locate(resolve(cwd, interpreter)) === NOWHERE
      ? notShown(`its interpreter ${interpreter}`)
      : `its interpreter ${interpreter} is not at this site: install it, or change the #! line`
  throw new CannotStartError(name, why, NOT_FOUND)
}

/** Throws for a program that may be run but not read. */
function readStart(file: string): string {
  const fd = openSync(file, 'r')
  try {
    const start = Buffer.allocUnsafe(256)
    return start.toString('utf8', 0, readSync(fd, start))
  } finally {
    closeSync(fd)
  }
}

type Kind = 'unknown' | 'missing' | 'folder' | 'file' | 'runnable'

function kindOf(path: string | undefined): Kind {
  if (path === undefined) return 'unknown'
  const stats = orElse(undefined, () => statSync(path, { throwIfNoEntry: false }))
  if (!stats) return 'missing'
  if (stats.isDirectory()) return 'folder'
  return orElse<Kind>('file', () => {
    accessSync(path, constants.X_OK)
    return 'runnable'
  })
}
