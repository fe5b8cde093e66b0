/**
 * The central dispatcher of the scenario `cen`. It sends each job, once and for all, to the tightest site
 * that can start it now, or else to the one with the least backlog.
 */
import type { TraceJob } from '../../traces/swf.ts'

interface Load {
  cpus: number
  freeCpus: number
  /** Of the jobs that have been sent there and have not started. */
  waitingCpus: number
  waitingCpuSeconds: number
}

export class BestFit {
  readonly #sites: Load[]

  constructor(sizes: number[]) {
    this.#sites = sizes.map((cpus) => ({ cpus, freeCpus: cpus, waitingCpus: 0, waitingCpuSeconds: 0 }))
  }

  /** Returns the site's position. */
  place(job: TraceJob): number {
    const spare = ({ freeCpus, waitingCpus }: Load): number => freeCpus - waitingCpus - job.cpus
    const fitting = this.#sites.filter(({ cpus }) => cpus >= job.cpus)
    const free = fitting.filter((site) => spare(site) >= 0)
    const site =
      free.length > 0 ? least(free, spare) : least(fitting, ({ waitingCpuSeconds, cpus }) => waitingCpuSeconds / cpus)
    this.#wait(site, job, +1)
    return this.#sites.indexOf(site)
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
