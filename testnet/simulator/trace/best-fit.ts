/**
 * The survey's centralized yardstick. An all-seeing broker sends each job, once and for all, to the tightest site
 * that can start it now, or else to the one with the least backlog.
 */
import type { TraceJob } from '../../traces/trace.ts'

interface Load {
  position: number
  cpus: number
  freeCpus: number
  /** Of the jobs that have been sent there and have not started. */
  waitingCpus: number
  waitingCpuSeconds: number
}

export class BestFit {
  readonly #sites: Load[]

  constructor(sizes: number[]) {
    this.#sites = sizes.map((cpus, position) => ({
      position,
      cpus,
      freeCpus: cpus,
      waitingCpus: 0,
      waitingCpuSeconds: 0,
    }))
  }

  place(job: TraceJob): number {
    const spare = ({ freeCpus, waitingCpus }: Load): number => freeCpus - waitingCpus - job.cpus
    const fitting = this.#sites.filter(({ cpus }) => cpus >= job.cpus)
    const free = fitting.filter((site) => spare(site) >= 0)
    const site =
      free.length > 0 ? least(free, spare) : least(fitting, ({ waitingCpuSeconds, cpus }) => waitingCpuSeconds / cpus)
    this.#wait(site, job, +1)
    return site.position
  }

  onStart(position: number, job: TraceJob): void {
    const site = this.#sites[position] as Load
    site.freeCpus -= job.cpus
    this.#wait(site, job, -1)
  }

  onEnd(position: number, job: TraceJob): void {
    const site = this.#sites[position] as Load
    site.freeCpus += job.cpus
  }

  #wait(site: Load, { cpus, limitSeconds }: TraceJob, change: number): void {
    site.waitingCpus += change * cpus
    site.waitingCpuSeconds += change * cpus * limitSeconds
  }
}

function least(sites: Load[], measure: (site: Load) => number): Load {
  return sites.reduce((best, site) => (measure(site) < measure(best) ? site : best))
}
