/**
 * A mark that every process of a task inherits, through setsid, double forks and `env -i` alike.
 * It is a random soft limit on file locks: Linux has ignored that limit since 2.4.25, but still hands it down and
 * shows it in /proc. Unlike a cgroup it needs no privilege, and unlike a variable it is not in the task's way.
 */
import { spawnSync } from 'node:child_process'
import { randomInt } from 'node:crypto'
import { parseMark } from './process-table.ts'

/** Turns a command into one that runs marked, under the same pid and with the same environment. */
export type Marker = (command: string[], mark: number) => string[]

export function newMark(): number {
  return randomInt(2 ** 40, 2 ** 48)
}

/** Undefined where marks do not work: off Linux, without util-linux, or under a hard limit on locks. */
export function findMarker(): Marker | undefined {
  return ['/usr/bin/prlimit', '/bin/prlimit', '/run/current-system/sw/bin/prlimit'].map(markerUsing).find(works)
}

function markerUsing(prlimit: string): Marker {
  return (command, mark) => [prlimit, `--locks=${mark}:`, '--', ...command]
}

function works(marker: Marker): boolean {
  const mark = newMark()
  const [program = '', ...args] = marker(['cat', '/proc/self/limits'], mark)
  return parseMark(spawnSync(program, args, { encoding: 'utf8' }).stdout ?? '') === mark
}
