/**
 * The machine's processes, from /proc on Linux and from `ps` elsewhere.
 * Pids are recycled, so a process is known by its pid together with its start.
 */
import { spawnSync } from 'node:child_process'
import { closeSync, existsSync, openSync, readdirSync, readSync, statSync } from 'node:fs'
import { constants } from 'node:os'
import { errorCode, orElse } from '../../base/errors.ts'

export interface ProcessIdentity {
  pid: number
  /** Opaque, and different after a reboot. */
  start: string
}

export interface ProcessEntry extends ProcessIdentity {
  parent: number
  /** The pid of its session's leader; where `ps` does not tell, of its group's. */
  leader: number
  /** Its soft limit on file locks, if it has one. See process-mark.ts. */
  mark?: number
}

/** A scan looks again for processes born while it ran, but a busy machine must not keep it going for ever. */
const MAX_SCAN_ROUNDS = 8
/** Up to this many pids are cheaper to try one by one than to scan all processes. */
const MAX_PIDS_TRIED = 64
const OUT_OF_SIGHT = ['ENOENT', 'ESRCH', 'EACCES', 'EPERM']

const hasProc = process.platform === 'linux'
const scratch = Buffer.allocUnsafe(4096)
/** Stays open, as it is read after every task. */
let latestPidFd: number | undefined
const boot = readProc('sys/kernel/random/boot_id')?.slice(0, 8) ?? ''

/** Undefined if there is no such process, or it has ended and only waits to be reaped. */
export function identify(pid: number): ProcessIdentity | undefined {
  const entry = hasProc ? readStat(pid) : runPs(['-p', String(pid)])[0]
  return entry && { pid, start: entry.start }
}

export function isAlive({ pid, start }: ProcessIdentity): boolean {
  return identify(pid)?.start === start
}

/** Signals the process if it is still the same one, and ours to signal. */
export function signalProcess(target: ProcessIdentity, signal: NodeJS.Signals): void {
  try {
    if (isAlive(target)) process.kill(target.pid, signal)
  } catch (error) {
    if (errorCode(error) !== 'ESRCH' && errorCode(error) !== 'EPERM') throw error
  }
}

export function signalName(number: number): string | undefined {
  return Object.entries(constants.signals).find(([, value]) => value === number)?.[0]
}

/** The user id that it acts as. Linux only. */
export function ownerOf(pid: number): number | undefined {
  return orElse(undefined, () => statSync(`/proc/${pid}`).uid)
}

export function listProcesses(): ProcessEntry[] {
  return hasProc ? scan(listPids(), listPids, () => true) : runPs(['-A'])
}

/**
 * The process `pid` and those born after it that are `wanted`, or undefined if there is no cheap way to tell.
 * Pids are handed out in rising order, so this holds only while they cannot have gone full circle since.
 */
export function listProcessesSince(pid: number, wanted: (pid: number) => boolean): ProcessEntry[] | undefined {
  const pidsSince = (): number[] | undefined => {
    const count = latestPid() - pid + 1
    return count >= 1 && count <= MAX_PIDS_TRIED ? Array.from({ length: count }, (_, at) => pid + at) : undefined
  }
  // Most are gone, and asking is far cheaper than failing to read.
  const isWorthReading = (pid: number): boolean => wanted(pid) && existsSync(`/proc/${pid}`)
  const first = pidsSince()
  return first && scan(first, () => pidsSince() ?? listPids(), isWorthReading)
}

export function parseMark(limits: string): number | undefined {
  const soft = /^Max file locks +(\d+)/m.exec(limits)?.[1]
  return soft === undefined ? undefined : Number(soft)
}

/** Lists again after each round: a daemon that forks and exits between the listing and the reading would slip by. */
function scan(first: number[], listAgain: () => number[], isWorthReading: (pid: number) => boolean): ProcessEntry[] {
  const entries: ProcessEntry[] = []
  const seen = new Set<number>()
  for (let round = 0; round < MAX_SCAN_ROUNDS; round++) {
    const fresh = (round === 0 ? first : listAgain()).filter((pid) => !seen.has(pid))
    if (fresh.length === 0) break
    for (const pid of fresh) {
      seen.add(pid)
      const entry = isWorthReading(pid) && readStat(pid)
      if (entry) entries.push({ ...entry, mark: parseMark(readProc(`${pid}/limits`) ?? '') })
    }
  }
  return entries
}

/** NaN where the kernel does not tell. */
function latestPid(): number {
  return orElse(Number.NaN, () => {
    latestPidFd ??= openSync('/proc/sys/kernel/ns_last_pid', 'r')
    return Number(scratch.toString('latin1', 0, readSync(latestPidFd, scratch, 0, scratch.length, 0)))
  })
}

function listPids(): number[] {
  return readdirSync('/proc').map(Number).filter(Number.isInteger)
}

function readStat(pid: number): ProcessEntry | undefined {
  const stat = readProc(`${pid}/stat`)
  if (!stat) return undefined
  // The fields after the program's name, which may itself hold spaces and brackets: see proc_pid_stat(5).
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ')
  const [state, parent, , session] = fields
  // A process whose main thread has exited shows as a zombie while its other threads run on.
  if ((state === 'Z' || state === 'X') && Number(fields[17]) <= 1) return undefined
  // A thread's id is not listed in /proc, but can be looked up there. It has no signal for its exit.
  if (fields[35] === '-1') return undefined
  return { pid, start: `${boot}+${fields[19]}`, parent: Number(parent), leader: Number(session) }
}

function readProc(path: string): string | undefined {
  let fd: number | undefined
  try {
    fd = openSync(`/proc/${path}`, 'r')
    return scratch.toString('latin1', 0, readSync(fd, scratch))
  } catch (error) {
    if (OUT_OF_SIGHT.includes(errorCode(error) ?? '')) return undefined
    throw error
  } finally {
    if (fd !== undefined) closeSync(fd)
  }
}

function runPs(selection: string[]): ProcessEntry[] {
  const columns = ['pid=', 'ppid=', 'pgid=', 'stat=', 'lstart='].flatMap((column) => ['-o', column])
  const env = { LC_ALL: 'C', TZ: 'UTC' }
  const { stdout, error } = spawnSync('/bin/ps', [...selection, ...columns], { encoding: 'utf8', env })
  if (error) throw error
  return stdout.split('\n').flatMap((line) => {
    const [pid, parent, group, state, ...start] = line.trim().split(/\s+/)
    if (!state || state.startsWith('Z')) return []
    return { pid: Number(pid), start: start.join('-'), parent: Number(parent), leader: Number(group) }
  })
}
