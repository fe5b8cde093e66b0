/**
 * A batch job's CPU time and peak memory, which not every cluster keeps accounts of. A reaper reports the kernel's
 * counts. They know only the largest process, so the wrapper also samples what all hold together. On a compute host
 * without Perl, it has only the samples and its shell's count of CPU time, which misses the processes in a sandbox.
 */
import { join } from 'node:path'
import type { TaskUsage } from '../../../protocols/outcome.ts'
import { quote } from '../../base/shell-words.ts'
import { parseReport, REAPER_ENV, reaperPrefix } from '../../execution/processes/reaper.ts'
import { type JobFolder, MARKER_FILES } from './job-folder.ts'
import { readEnd } from './shared-files.ts'

const TICKS_PER_SECOND = 100
const READ_BYTES = 512
const REPORT_FD = 4

/** Reads each process's stat line. Prints the peak in KiB and the CPU time in ticks, of `top` and its descendants. */
const SAMPLE = `
  function total(file, pattern,  line, words, sum) {
    while ((getline line < file) > 0) if (line ~ pattern) { split(line, words); sum += words[2] }
    close(file)
    return sum
  }
  { pid = $1; sub(/.*[)] /, ""); children[$2] = children[$2] " " pid; used[pid] = $12 + $13 + $14 + $15 }
  END {
    for (found[count = 1] = top; at++ < count;) {
      for (left = split(children[found[at]], more); left > 0; left--) found[++count] = more[left]
      ticks += used[found[at]]
      if (found[at] == reaper) continue
      own = total("/proc/" found[at] "/status", "^VmHWM:")
      if (own > peak) peak = own
      resident += total("/proc/" found[at] "/status", "^(RssAnon|RssShmem|VmSwap):")
    }
    if (resident > peak)
      for (at = 1; at <= count; at++) held += total("/proc/" found[at] "/smaps_rollup", "^(Pss_Anon|Pss_Shmem|SwapPss):")
    printf "%.0f %.0f", (held > peak ? held : peak), ticks
  }`

/**
 * For the wrapper. It defines `pb_reap`, which becomes the reaper of the command behind it and sets `$pb_reaps`, or else
 * becomes that command. A sandbox ends with the task's first process, and must end with the wrapper.
 */
export function defineReaper(hasSandbox: boolean): string {
  const env = Object.entries(REAPER_ENV).map(([name, value]) => `${name}=${value}`)
  const prefix = reaperPrefix({ reportFd: REPORT_FD, waitsForAll: hasSandbox, diesWithParent: hasSandbox })
  return `pb_reap() { exec env ${[...env, ...prefix].map(quote).join(' ')} "$@" ${REPORT_FD}> "$pb_job/${MARKER_FILES.reaped}"; }
pb_reaps=yes
(pb_reap true) 2> /dev/null || { pb_reaps=; pb_reap() { exec "$@"; }; }`
}

/** For the wrapper's end. If the reaper was killed, how the task ended is unknown, so the wrapper leaves no status. */
export const VANISH_WITH_REAPER = `[ -z "$pb_reaper" ] || [ $pb_status != 137 ] || [ -s "$pb_job/${MARKER_FILES.reaped}" ] || kill -s KILL $$`

/** For the wrapper, before the task starts and after it has ended. */
export const NOTE_TIMES = `times >> "$pb_job/${MARKER_FILES.times}"`

/**
 * For the wrapper, once the task has started. Samples are a twentieth of the task's age apart, from 0.1 s to 5 s.
 * A line is added only once a figure has grown by a hundredth, which spares a shared disk.
 */
export const START_SAMPLING = `(
  trap 'kill $! 2> /dev/null; exit' TERM
  trap '' USR1 USR2
  pb_tenths=0 pb_peak=0 pb_ticks=0
  while [ -d /proc/$pb_task ]; do
    set -- $(cat /proc/[0-9]*/stat | awk -v top=$pb_task -v reaper=$pb_reaper -v peak=$pb_peak '${SAMPLE}') 0 0
    if [ $1 -gt $((pb_peak * 101 / 100)) ] || [ $2 -gt $((pb_ticks * 101 / 100)) ]; then
      pb_peak=$(($1 > pb_peak ? $1 : pb_peak)) pb_ticks=$(($2 > pb_ticks ? $2 : pb_ticks))
      echo $pb_peak $pb_ticks >> "$pb_job/${MARKER_FILES.samples}"
    fi
    pb_step=$((pb_tenths < 20 ? 1 : pb_tenths < 1000 ? pb_tenths / 20 : 50))
    sleep $((pb_step / 10)).$((pb_step % 10)) &
    wait $! || exit
    pb_tenths=$((pb_tenths + pb_step))
  done
) > /dev/null 2>&1 &
pb_sampler=$!`

export const STOP_SAMPLING = 'kill $pb_sampler 2> /dev/null'

/** Undefined for a job whose wrapper noted nothing. */
export async function readUsage({ shared }: JobFolder): Promise<TaskUsage | undefined> {
  const read = (name: string): Promise<string> => readEnd(join(shared, name), READ_BYTES).catch(() => '')
  const [, peakKiB, ticks] = /(\d{1,14}) (\d{1,12})\n$/.exec(await read(MARKER_FILES.samples)) ?? []
  // Each call of `times` prints the user and system time of the shell, and then a line with those of its children.
  const [, before, , after] = (await read(MARKER_FILES.times)).split('\n').map(secondsIn)
  const byShell = before === undefined || after === undefined ? undefined : Math.max(0, after - before)
  const reaped = parseReport(await read(MARKER_FILES.reaped)).counted
  const counted = reaped?.cpuSeconds ?? byShell
  if (counted === undefined && ticks === undefined) return undefined
  return {
    cpuSeconds: Math.round(1000 * Math.max(counted ?? 0, Number(ticks ?? 0) / TICKS_PER_SECOND)) / 1000,
    peakMemoryMiB: Math.ceil(Math.max(reaped?.largestKiB ?? 0, Number(peakKiB ?? 0)) / 102.4) / 10 || undefined,
  }
}

/** The sum of times such as `1m2.50s`. */
function secondsIn(line: string): number {
  const times = [...line.matchAll(/(\d{1,8})m *(\d\d?)[.,]?(\d*)s/g)]
  return times.reduce((sum, [, minutes, whole, part]) => sum + 60 * Number(minutes) + Number(`${whole}.${part}0`), 0)
}
