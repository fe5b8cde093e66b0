/** Shell text, for the wrapper of a batch script. It has the script's log say why it was killed, at most once. */
import { quote } from '../../base/shell-words.ts'
import { type JobFolder, MARKER_FILES } from './job-folder.ts'

/** `shell` reads a script as the task's own shell does: under its account, and in its sandbox. */
export function killNoticeScript(folder: JobFolder, shell: string): { prepare: string; finish: string } {
  const marker = (name: keyof typeof MARKER_FILES): string => `"$pb_job/${MARKER_FILES[name]}"`
  const logs = `>> ${quote(folder.liveLogs.stdout)} 2>> ${quote(folder.liveLogs.stderr)}`
  // Slurm writes its reason in the wrapper's log before it sends the signal.
  const prepare = `pb_notice() {
  mkdir ${marker('noticed')} 2> /dev/null && timeout -s KILL 5 ${shell} "$1" < ${quote(folder.killNotice)} ${logs} 3> /dev/null
}
pb_notice_signal() {
  case $(tail -n 5 ${quote(folder.wrapperLog)} 2> /dev/null) in
    *'DUE TO TIME LIMIT'*) pb_notice time ;;
    *xceeded*'memory limit'*) pb_notice memory ;;
    *'CANCELLED AT'*) pb_notice cancel ;;
  esac
}
pb_oom_kills() {
  while IFS=: read -r pb_id pb_kind pb_path; do
    case $pb_kind in
      '') cat "/sys/fs/cgroup$pb_path/memory.events" ;;
      memory) cat "/sys/fs/cgroup/memory$pb_path/memory.oom_control" ;;
    esac
  done < /proc/self/cgroup | grep '^oom_kill '
} 2> /dev/null
pb_oom_before=$(pb_oom_kills)`
  // Without cgroups of the batch system's own, the count is that of all its jobs on the machine.
  const finish = `[ ! -e ${marker('overtime')} ] || pb_notice time
! grep -q '/job_[0-9]' /proc/self/cgroup 2> /dev/null || [ "$(pb_oom_kills)" = "$pb_oom_before" ] || pb_notice memory`
  return { prepare, finish }
}
