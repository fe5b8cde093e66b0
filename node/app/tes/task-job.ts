/**
 * The job that runs a TES task. One executor is a plain job. Several are a workflow's steps, each of which gets all the
 * files that the one before it left.
 */
import type { SpecInput } from '../../../protocols/job-fields.ts'
import { JobSpec, type JobSpecInput } from '../../../protocols/job-spec.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import type { Image } from '../../../protocols/software.ts'
import type { TesExecutor, TesTask } from '../../../protocols/tes.ts'
import { isPattern, plainPath, STATUS_PATH } from '../../../protocols/tes-paths.ts'
import { EMPTY_SHA256 } from '../../../protocols/tree.ts'
import { InputError } from '../../base/errors.ts'
import { quote } from '../../base/shell-words.ts'
import { describeIssues } from '../../documents/issues.ts'
import { type ImageOutline, layoutOf, logFilesOf, workdirOf } from './layout.ts'
import { settingsOf } from './settings.ts'
import { literalGlob, wildcardGlob } from './wildcards.ts'

const STATUS_FOLDER = 'status'
/** Among the outputs of an executor with `ignore_error`, whose step succeeds whatever its command returns. */
export const EXIT_CODE_FILE = `${STATUS_FOLDER}/exit-code`
/** By this date, a placeholder shows that nothing was written to it. */
export const UNWRITTEN_MS = 0

export type TaskImage = ImageOutline & { image: Image }

/** The folder, within that of the executor at this position, that stands for the container's `/`. */
export function filesFolder(executor: number): string {
  return executor === 0 ? 'files' : `${stepName(executor - 1)}/0/${filesFolder(executor - 1)}`
}

/** Each step's name becomes a part of all later steps' paths, so it is short. */
const stepName = (executor: number): string => String(executor + 1)

/** `images` has one for each executor, and `inputs` are named by their paths in the container. */
export function jobOf(task: TesTask, images: TaskImage[], inputs: SpecInput[]): JobSpec {
  const { executors } = task
  const layout = layoutOf(task, images)
  const given = new Set(inputs.map(({ path }) => path))
  const files = [
    ...['', ...layout.folders].flatMap((path) =>
      given.has(`${path}/`) ? [] : { path: `${path}/`, sha256: EMPTY_SHA256 },
    ),
    ...layout.placeholders.map((path) => ({ path, sha256: EMPTY_SHA256, modifiedMs: UNWRITTEN_MS })),
    ...inputs,
  ].map((entry) => ({ ...entry, path: filesFolder(0) + entry.path }))

  const steps = executors.map((executor, at) => {
    const folder = filesFolder(at)
    const cwd = workdirOf(executor, images[at])
    return {
      command: commandOf(executor),
      env: executor.env ?? {},
      image: images[at]?.image,
      ...(cwd && { cwd }),
      mounts: {
        ...Object.fromEntries(layout.mounts.map((path) => [path, folder + path])),
        [STATUS_PATH]: STATUS_FOLDER,
      },
      outputs: [STATUS_FOLDER, ...(at < executors.length - 1 ? [folder] : outputPatterns(task, executor, folder))],
      linkTargets: true,
      ...(at === 0 ? { inputs: files } : { needs: [{ step: stepName(at - 1), files: [filesFolder(at - 1)] }] }),
    }
  })
  const checked = JobSpec.safeParse({
    name: (task.name || executors[0]?.command[0])?.slice(0, LIMITS.nameLength),
    ...settingsOf(task),
    ...(steps.length === 1 ? steps[0] : { steps: Object.fromEntries(steps.map((step, at) => [stepName(at), step])) }),
  } satisfies JobSpecInput)
  if (checked.success) return checked.data
  throw new InputError(`no job can be made of this task: ${describeIssues(checked.error)}`)
}

/** A shell comes in only for what a job cannot say. It gets the command as its arguments, and so never reads it. */
function commandOf({ command, stdin, stdout, stderr, ignore_error }: TesExecutor): string[] {
  const isOneLog = stdout && stderr && plainPath(stdout) === plainPath(stderr)
  const redirections = [
    stdout && `>${quote(stdout)}`,
    stderr && (isOneLog ? '2>&1' : `2>${quote(stderr)}`),
    stdin && `<${quote(stdin)}`,
  ].filter(Boolean)
  if (redirections.length === 0 && !ignore_error) return command
  const run = ['exec "$@"', ...redirections].join(' ')
  return ['/bin/sh', '-c', ignore_error ? `(${run}); echo $? >${STATUS_PATH}/exit-code` : run, 'sh', ...command]
}

/** A job fails for a pattern that matches nothing. So one that need not match also names a folder that is always there. */
function outputPatterns({ outputs = [] }: TesTask, last: TesExecutor, folder: string): string[] {
  const optional = (glob: string): string => `{${folder}${glob},${STATUS_FOLDER}}`
  return [
    ...outputs.map((output) => {
      const path = plainPath(output.path)
      return isPattern(output) ? optional(wildcardGlob(path)) : folder + path
    }),
    ...Object.values(logFilesOf(last)).map((path) => optional(literalGlob(path))),
  ]
}
