/**
 * Shell text, for the wrapper of a task that counts on a warning. A batch system's own SIGTERM would end bubblewrap, and
 * the task with it, so the wrapper gives the warning. It also tells the node which files the task is writing.
 */
import { quote } from '../../base/shell-words.ts'
import { type JobFolder, MARKER_FILES } from './job-folder.ts'

export interface WarningSettings {
  signal: 'SIGTERM' | 'SIGURG'
  graceMs: number
  /** Absent if it is warned only when the node says so. */
  afterMs?: number
  takesCheckpoints: boolean
}

const marker = (name: keyof typeof MARKER_FILES): string => `"$pb_job/${MARKER_FILES[name]}"`

const FUNCTIONS = `pb_now() { echo $(($(date +%s%N) / 1000000)); }
pb_family() {
  while [ $# -gt 0 ]; do
    printf '%s\\n' "$@"
    set -- $(cat $(printf '/proc/%s/task/*/children ' "$@") 2> /dev/null)
  done | sort -u
}
pb_programs() {
  for pb_pid in $(pb_family "$@"); do
    [ $pb_pid != "$pb_reaper" ] || continue
    read -r pb_stat < /proc/$pb_pid/stat && case $pb_stat in *' (bwrap) '* | *') Z '*) ;; *) echo $pb_pid ;; esac
  done 2> /dev/null
}
pb_writing() {
  pb_disk=$(find ${marker('began')} -printf %D)
  find /proc/[0-9]*/fd -maxdepth 1 -type l -perm -u=w -exec sh -c 'find -L "$@" -maxdepth 0 -type f -printf "%D %i\\n"' sh {} + |
    awk -v disk="$pb_disk" '$1 == disk { print "open", $2 }'
  cat $(printf '/proc/%s/maps ' $(pb_family $pb_task)) | awk '$2 ~ /^.w.s/ { print "open", $5 }'
} 2> /dev/null`

/** `start` runs once `$pb_task` is the task's process, and `finish` once that has ended. */
export function warningScript(
  { work }: JobFolder,
  { signal, graceMs, afterMs, takesCheckpoints }: WarningSettings,
  sharesByGroup: boolean,
): { start: string; finish: string } {
  // A subshell that has not yet set this misses the signal, so each also looks whether the task is still there.
  const traps = `trap 'kill $! 2> /dev/null; exit' TERM\n  trap '' USR1 USR2`
  const openToNode = `find ${quote(work)} ! -type l ! -perm -g=r -execdir chmod g+rX {} + 2> /dev/null`
  // Only a task that is still there after the listing vouches for it.
  const answer = `(
  ${traps}
  pb_answered=
  while [ -d /proc/$pb_task ]; do
    pb_rest=0.2
    if [ -e ${marker('ask')} ]; then
      pb_rest=0.02
      pb_word=$(cat ${marker('ask')})
      if [ "$pb_word" != "$pb_answered" ]; then
        pb_answered=$pb_word
        ${sharesByGroup ? openToNode : ':'}
        { pb_writing; [ -e ${marker('killed')} ] || [ -z "$(pb_programs $pb_task)" ] || echo "end $pb_word"; } > ${marker('writing')}
      fi
    fi
    sleep $pb_rest &
    wait $!
  done
) &
pb_answerer=$!`
  const overtime = `[ $(($(pb_now) - pb_began)) -lt ${Math.ceil(afterMs ?? 0)} ] || { true > ${marker('overtime')}; break; }`
  const files = `pb_writing; find ${quote(work)} -type f -printf 'file %i %s %T@\\n' 2> /dev/null;`
  // bubblewrap and the reaper stay stopped until the end. They would otherwise end the job as soon as the task's first process had gone.
  const warn = `(
  ${traps}
  pb_began=$(pb_now)
  until [ -e ${marker('stop')} ]; do
    [ -d /proc/$pb_task ] || exit
    ${afterMs === undefined ? ':' : overtime}
    sleep 0.5 &
    wait $!
  done
  trap '' TERM
  exec 4> ${marker('warning')} 2> /dev/null
  kill -s STOP $(pb_family $pb_task)
  pb_all=$(pb_family $pb_task)
  kill -s STOP $pb_all
  pb_left=$(pb_programs $pb_all)
  [ -z "$pb_left" ] || { pb_began=$(pb_now); ${takesCheckpoints ? files : ''} echo "end $pb_began"; } >&4
  kill -s ${signal.slice('SIG'.length)} $pb_left
  kill -s CONT $pb_left
  pb_began=$(pb_now)
  while pb_left=$(pb_programs $pb_all $pb_left); [ -n "$pb_left" ]; do
    [ $(($(pb_now) - pb_began)) -lt ${Math.ceil(graceMs)} ] || { true > ${marker('killed')}; kill -s KILL $pb_left; break; }
    sleep 0.1
  done
  kill -s CONT $pb_all
) &
pb_warner=$!`
  return {
    start: [FUNCTIONS, ...(takesCheckpoints ? [answer] : []), warn].join('\n'),
    finish: `kill $pb_warner 2> /dev/null; wait $pb_warner; kill $pb_answerer 2> /dev/null`,
  }
}
