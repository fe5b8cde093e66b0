/** The CPUs that one attempt may use. Affinity needs no privilege and no cgroup. Linux only. */
import { execFile } from 'node:child_process'
import { readdirSync, readFileSync } from 'node:fs'
import { promisify } from 'node:util'
import { orElse } from '../../base/errors.ts'
import { readProc } from '../processes/usage.ts'

/** The shortest time over which a CPU is judged busy. */
const SAMPLE_MS = 250

/** How many of this worker's attempts are held to each CPU. */
const holders = new Map<number, number>()
let sample = { atMs: -Infinity, idleTicks: new Map<number, number>(), busy: new Set<number>() }
let available: number[] | undefined

export class CpuSet {
  readonly #cpus: number[]
  #isHeld = false

  /** Undefined if the worker itself has no more than `count`. */
  static take(count: number): CpuSet | undefined {
    available ??= allowedCpus(readProc(process.pid, 'status'))
    if (available.length <= count) return undefined
    // Another worker on this machine must not make the same choice, so the load counts, and chance breaks ties.
    const busy = busyCpus()
    const ranked = available.map((cpu) => ({
      cpu,
      rank: 4 * (holders.get(cpu) ?? 0) + (busy.has(cpu) ? 2 : 0) + Math.random(),
    }))
    ranked.sort((a, b) => a.rank - b.rank)
    return new CpuSet(ranked.slice(0, count).map(({ cpu }) => cpu))
  }

  private constructor(cpus: number[]) {
    this.#cpus = cpus
    this.#setHeld(true)
  }

  /** What goes before a command. */
  get prefix(): string[] {
    return ['taskset', '--cpu-list', this.#cpus.join()]
  }

  /** Moves back each process that has a thread outside the set. */
  async moveBack(pids: number[]): Promise<void> {
    const strays = (pid: number): boolean =>
      orElse([], () => readdirSync(`/proc/${pid}/task`)).some((thread) =>
        allowedCpus(readProc(pid, `task/${thread}/status`)).some((cpu) => !this.#cpus.includes(cpu)),
      )
    for (const pid of pids) {
      if (!strays(pid)) continue
      const words = ['--all-tasks', '--pid', '--cpu-list', this.#cpus.join(), String(pid)]
      // It may have ended meanwhile.
      await promisify(execFile)('taskset', words).catch(() => {})
    }
  }

  giveBack(): void {
    this.#setHeld(false)
  }

  /** Takes back what was given back, unless another CPU now has fewer attempts. */
  takeAgain(): boolean {
    const most = Math.max(...this.#cpus.map((cpu) => holders.get(cpu) ?? 0))
    const isBest = (available ?? []).every((cpu) => this.#cpus.includes(cpu) || (holders.get(cpu) ?? 0) >= most)
    this.#setHeld(isBest)
    return isBest
  }

  #setHeld(isHeld: boolean): void {
    const change = Number(isHeld) - Number(this.#isHeld)
    for (const cpu of this.#cpus) holders.set(cpu, (holders.get(cpu) ?? 0) + change)
    this.#isHeld = isHeld
  }
}

/** From a list such as `0-3,8`. */
function allowedCpus(status: string): number[] {
  const ranges = /^Cpus_allowed_list:\s+(\S+)/m.exec(status)?.[1]?.split(',') ?? []
  return ranges.flatMap((range) => {
    const [first = 0, last = first] = range.split('-').map(Number)
    return Array.from({ length: last - first + 1 }, (_, step) => first + step)
  })
}

/** Those that were idle for less than half as long as the idlest, since the sample before. */
function busyCpus(): Set<number> {
  if (performance.now() - sample.atMs < SAMPLE_MS) return sample.busy
  const lines = orElse('', () => readFileSync('/proc/stat', 'latin1')).matchAll(/^cpu(\d+) \d+ \d+ \d+ (\d+)/gm)
  const idleTicks = new Map([...lines].map(([, cpu, ticks]) => [Number(cpu), Number(ticks)]))
  const gained = (cpu: number): number => (idleTicks.get(cpu) ?? 0) - (sample.idleTicks.get(cpu) ?? 0)
  const cpus = [...idleTicks.keys()]
  const most = Math.max(...cpus.map(gained))
  sample = { atMs: performance.now(), idleTicks, busy: new Set(cpus.filter((cpu) => gained(cpu) < most / 2)) }
  return sample.busy
}
