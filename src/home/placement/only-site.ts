/**
 * A single job that names one site has no offers to compare. If that site is far away, asking first would double the
 * job's time on the way. So it is sent there unasked, to start at once or be refused, and only then does a search begin.
 */
import { RULES } from '../../model/rules.ts'
import type { Home } from '../state/home.ts'
import { attemptsAt } from '../state/host-link.ts'
import type { Job } from '../state/job.ts'
import { place, placeable } from './place.ts'
import { nextTasks } from './task-order.ts'

export function sendToOnlySite(home: Home, job: Job): void {
  const isNew = job.kind === 'plain' && !job.bag && job.shares.size === 0 && job.search.declines.size === 0
  if (!isNew) return
  const { self, neighbours } = home.context
  const filter = job.sites(self)
  if (filter.only?.length !== 1 || placeable(home, job) === 0) return
  const [site] = neighbours.permittedBy(filter)
  if (!site || neighbours.roundTripMs(site.id) < RULES.farMs) return
  const link = home.linkTo(site)
  // A site that has tasks of this home is likely to be busy, and a refusal costs more than a decline.
  const [other] = attemptsAt(link)
  if (other || !link.confirmed) return
  const waves = [{ count: 1, startMs: 0 }]
  place(home, job, site, nextTasks(home, job, 1, site), { by: 'name', waves, isBinding: true })
}
