/**
 * The two scripts of a job, in POSIX sh, as a compute host may have neither Node.js nor a network.
 * The batch system gets only the wrapper, which holds no text of a user's and so can hold no directive of theirs.
 * The wrapper feeds the start script to a shell inside the sandbox; there every word of the user's is quoted.
 */

import { homedir } from 'node:os'
import { quote } from '../../base/shell-words.ts'
import type { LaunchPlan, Limits } from '../../execution/launch-plan.ts'
import type { LoadedModules } from '../../execution/modules/loading.ts'
import { moduleCheck } from '../../execution/modules/task-modules.ts'
import { bindingPrefix } from './cpu-binding.ts'
import { diskGuard } from './disk-guard.ts'
import { type JobFolder, MARKER_FILES } from './job-folder.ts'
import { defineReaper, NOTE_TIMES, START_SAMPLING, STOP_SAMPLING, VANISH_WITH_REAPER } from './job-usage.ts'
import { killNoticeScript } from './kill-notice.ts'
import type { BatchQueue } from './queue.ts'
import { type WarningSettings, warningScript } from './warning-script.ts'

/** What the start script writes to the marker file `began`. */
export const BEGAN = { yes: 'yes', noFolder: 'no-folder', noProgram: 'no-program', noRunBit: 'no-run-bit' } as const

const KILL_AFTER_SECONDS = 2
/** A task is looked at each second at first, and then in longer steps, which spares a shared disk. */
const EAGER_SECONDS = 120
const STEP_SECONDS = 5

export interface WrapperSettings {
  terminates: BatchQueue['terminates']
  limits: Limits
  tmpLink?: string
  hasSetup: boolean
  hasSecrets?: boolean
  hasKillNotice?: boolean
  warning?: WarningSettings
  modules?: LoadedModules
  /** What goes before the task's shell. */
  sandbox: string[]
  /** Whether that is a whole sandbox, and not only some mounts. */
  hasSandbox: boolean
  /** Whom root hands the workspace to. */
  uid?: number
  /** The node is another account, and reaches the job's files through their group. */
  sharesByGroup: boolean
}

export function wrapperScript(folder: JobFolder, settings: WrapperSettings): string {
  const { terminates, limits, tmpLink, hasSetup, sandbox, uid, sharesByGroup } = settings
  const marker = (name: keyof typeof MARKER_FILES): string => `"$pb_job/${MARKER_FILES[name]}"`
  const passOn = terminates === 'script' ? '; trap "" TERM; kill -s TERM -- -$$' : ''
  const guard = limits.disk && diskGuard(folder, limits.disk, endTask(tmpLink))
  const prefix = [...(guard?.prefix ?? []), ...(limits.cpus ? bindingPrefix(limits.cpus) : []), ...sandbox]
  const [shell, start] = [`$pb_env ${[...prefix.map(quote), '/bin/sh -s'].join(' ')}`, quote(folder.start)]
  const warner = settings.warning && warningScript(folder, settings.warning, sharesByGroup)
  const notice = settings.hasKillNotice ? killNoticeScript(folder, shell) : undefined
  const watched = settings.warning?.afterMs === undefined ? limits : { ...limits, timeSeconds: undefined }
  const lines = [
    '#!/bin/sh',
    `pb_job=${quote(folder.shared)}`,
    `PATH=${quote(process.env.PATH ?? '/usr/bin:/bin')}:$PATH HOME=\${HOME:-${quote(homedir())}}`,
    'export PATH HOME',
    sharesByGroup && 'export pb_umask="$(umask)"; umask 007',
    `mkdir ${marker('claim')} || exit 0`,
    // Grid Engine gives some exit statuses a meaning of its own.
    `trap 'pb_status=$?; echo $pb_status > ${marker('status')}; exit $((pb_status != 0))' EXIT`,
    notice?.prepare,
    `trap 'true > ${marker('terminated')}${notice ? '; pb_notice_signal' : ''}${passOn}' TERM`,
    'USER=$(id -un); export USER',
    hasSetup && `. ${quote(folder.setup)} || exit\nset +eu`,
    settings.modules && moduleCheck(settings.modules),
    uid !== undefined && `chown -R ${uid}:${uid} ${quote(folder.workspace)} || exit`,
    tmpLink !== undefined && `ln -s ${quote(folder.workspace)} ${tmpLink} || exit`,
    guard?.prepare,
    defineReaper(settings.hasSandbox),
    NOTE_TIMES,
    // A shell has the programs that it starts in the background ignore these, unless env can undo that.
    'pb_env="env --default-signal=INT,QUIT"; $pb_env true 2> /dev/null || pb_env=env',
    `${settings.hasSecrets ? `cat ${quote(folder.secrets)} ${start} | pb_reap ${shell}` : `pb_reap ${shell} < ${start}`} \\`,
    `  >> ${quote(folder.liveLogs.stdout)} 2>> ${quote(folder.liveLogs.stderr)} 3> ${marker('began')} &`,
    `pb_task=$! pb_reaper=\${pb_reaps:+$!}`,
    ...['USR1', 'USR2'].map((signal) => `trap 'kill -s ${signal} $pb_task' ${signal}`),
    START_SAMPLING,
    guard?.start,
    warner?.start,
    watcher(folder, watched, tmpLink, notice !== undefined),
    // A signal cuts a wait short.
    'while wait $pb_task; pb_status=$?; kill -0 $pb_task 2> /dev/null; do :; done',
    'kill $! 2> /dev/null',
    NOTE_TIMES,
    STOP_SAMPLING,
    warner?.finish,
    notice?.finish,
    guard?.finish,
    tmpLink !== undefined && `rm -f ${tmpLink}`,
    sharesByGroup && `find ${quote(folder.work)} -printf '%m %P\\0' > ${marker('modes')} 2> /dev/null`,
    sharesByGroup && `chmod -R ug+rwX ${quote(folder.workspace)} 2> /dev/null`,
    VANISH_WITH_REAPER,
    'exit $pb_status',
  ]
  return `${lines.filter(Boolean).join('\n')}\n`
}

/**
 * Ends the task at its time limit, as batch systems round that up and not all tell that it was reached, and once its
 * logs are too long. Counting short sleeps leaves out the time that it spent suspended.
 */
function watcher(
  folder: JobFolder,
  { timeSeconds, logBytes }: Limits,
  tmpLink: string | undefined,
  hasKillNotice: boolean,
): string {
  const logs = Object.values(folder.liveLogs).map((log) => `$(wc -c < ${quote(log)})`)
  const overtime = `{ true > "$pb_job/${MARKER_FILES.overtime}"; ${hasKillNotice ? 'pb_notice time; ' : ''}break; }`
  const checks = [
    '[ -d /proc/$pb_task ] || exit',
    `[ $((${logs.join(' + ')} + 0)) -le ${logBytes} ] || break`,
    ...(timeSeconds === undefined ? [] : [`[ $pb_seconds -lt ${Math.ceil(timeSeconds)} ] || ${overtime}`]),
    ...(tmpLink === undefined ? [] : [`[ $((pb_seconds % 3600)) != 0 ] || touch -h ${tmpLink}`]),
  ]
  return `(
  trap 'kill $! 2> /dev/null; exit' TERM
  trap '' USR1 USR2
  pb_seconds=0
  while :; do
    pb_step=$((pb_seconds < ${EAGER_SECONDS} ? 1 : ${STEP_SECONDS}))
    sleep $pb_step &
    wait $!
    pb_seconds=$((pb_seconds + pb_step))
    ${checks.join('\n    ')}
  done
  ${endTask(tmpLink)}
) &`
}

/** For a subshell of the wrapper. It ends the wrapper too, unless the task goes first. */
function endTask(tmpLink: string | undefined): string {
  const tidy = tmpLink === undefined ? '' : `rm -f ${tmpLink}; `
  return `trap '' TERM; ${tidy}kill -s TERM -- -$$; sleep ${KILL_AFTER_SECONDS}; kill -s KILL -- -$$`
}

/** `isInPlace` is for a task with a workdir, whose files get the modes that its user expects. */
export function startScript(plan: LaunchPlan, isInPlace: boolean): string {
  const program = quote(programOf(plan))
  const refuse = (began: string, status: number): string => `{ echo ${began} >&3; exit ${status}; }`
  // As one compound command, it is read to its end before any of it runs.
  return `{
${Object.entries(plan.env)
  .map(([name, value]) => `command export ${quote(`${name}=${value}`)}`)
  .join('\n')}
${Object.entries(plan.searchPaths)
  .map(([name, folders]) => `command export ${quote(`${name}=${folders.join(':')}`)}"\${${name}:+:$${name}}"`)
  .join('\n')}
${plan.pathEnd?.length ? `PATH=$PATH:${quote(plan.pathEnd.join(':'))}` : ''}
cd ${quote(plan.cwd)} 2> /dev/null || ${refuse(BEGAN.noFolder, 126)}
${isInPlace ? '[ -z "$pb_umask" ] || umask "$pb_umask"' : ''}
unset OLDPWD pb_umask
case ${program} in
  */*) [ -e ${program} ] || ${refuse(BEGAN.noProgram, 127)}
    [ -f ${program} ] && [ -x ${program} ] || ${refuse(BEGAN.noRunBit, 126)} ;;
  *) command -v -- ${program} > /dev/null || ${refuse(BEGAN.noProgram, 127)} ;;
esac
echo ${BEGAN.yes} >&3
exec ${plan.command.map(quote).join(' ')} "$@" < /dev/null 3>&-
}
`
}

/** The start script checks only this one. */
export function programOf({ envInterpreter, program }: LaunchPlan): string {
  return envInterpreter ?? program
}
