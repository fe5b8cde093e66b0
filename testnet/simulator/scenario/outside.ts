/** A site's other users. Their jobs go ahead of the scenario's, and the scheduler sees them only as CPUs that it loses. */
import type { JobId, WorkerId } from '../../../protocols/ids.ts'
import { JobSpec } from '../../../protocols/job-spec.ts'
import type { SimulatedSite, SiteOptions } from '../site.ts'
import type { SimulatedWorker } from '../worker.ts'
import type { ScenarioSite } from './schema.ts'

/** Far beyond any makespan. */
export const FOR_EVER_SECONDS = 1e8
const CORE = { cpus: 1, remote: true }

/** Where outside jobs come later, each core is a worker of its own, so that it can be taken as it comes free. */
export function machinesOf({ cpus, outside }: ScenarioSite): SiteOptions['machines'] {
  return outside?.from ? Array(cpus).fill(CORE) : [{ cpus }]
}

export class Outsiders {
  readonly #site: SimulatedSite
  readonly #taken: WorkerId[] = []
  #wanted = 0

  constructor(site: SimulatedSite, { name, outside }: ScenarioSite) {
    this.#site = site
    if (!outside) return
    const { cpus, from, until = FOR_EVER_SECONDS } = outside
    if (from === 0) {
      const spec = JobSpec.parse({
        command: ['outside'],
        resources: { timeSeconds: until },
        placement: { sites: [name] },
      })
      for (let cpu = 0; cpu < cpus; cpu++) site.submit(`outside-${cpu}` as JobId, spec, 'outsider')
      return
    }
    site.world.at(from * 1000, () => {
      this.#wanted = cpus
      for (const worker of site.workers.values()) if (!worker.isBusy) this.onFree(worker)
    })
    site.world.at(until * 1000, () => {
      this.#wanted = 0
      for (const id of this.#taken) site.addWorker(CORE, id)
    })
  }

  onFree(worker: SimulatedWorker): void {
    if (this.#taken.length >= this.#wanted || worker.onLease) return
    this.#taken.push(worker.id)
    // After the worker has reported, and before the site's turn gives it another task.
    this.#site.dispatch({ type: 'worker-leaving', worker: worker.id })
    this.#site.world.after(1, () => this.#site.removeWorker(worker))
  }
}
