/** job.plan. The core asks its neighbours for offers as it would for a real job, but this one is never stored. */
import { once } from 'node:events'
import { JobId } from '../../../../protocols/ids.ts'
import { allInputs } from '../../../../protocols/job-spec.ts'
import type { CheckedParams, Result } from '../../../../protocols/rpc.ts'
import { withDefaults } from '../../../../src/model/jobs/defaults.ts'
import type { JobRecord } from '../../../../src/model/records/home.ts'
import { ActionError } from '../../../base/errors.ts'
import { aliasesOf } from '../../../net/trust/aliases.ts'
import type { Site } from '../../../site/site.ts'
import type { Call } from '../handlers.ts'
import { homePathsOf } from './home-paths.ts'
import { assertPlaceable } from './placement.ts'
import { deadlineMsOf } from './terms.ts'

/** A round of offers ends far sooner by itself. Only a core that was booted again never answers. */
const ANSWER_MS = 20_000
/** No real job's id has a vowel. */
const NO_JOB = JobId.parse('plannedonly')

export class Plans {
  readonly #site: Site
  #lastTicket = 0

  constructor(site: Site) {
    this.#site = site
  }

  async plan({ spec: written }: CheckedParams<'job.plan'>, { caller, signal }: Call): Promise<Result<'job.plan'>> {
    const { config, clock, storage, overlay } = this.#site
    const { spec } = withDefaults(written, config.defaults)
    assertPlaceable(this.#site, spec)
    await this.#site.refreshLoads()
    const submittedMs = clock.nowMs()
    const job: JobRecord = {
      id: NO_JOB,
      user: caller.user,
      aliases: aliasesOf(overlay.membership.key, caller.user, spec.project),
      name: spec.name ?? 'plan',
      spec,
      inputBytes: Object.fromEntries(
        allInputs(spec).map(({ sha256 }) => [sha256, storage.sizeFor(caller.user, sha256) ?? 0]),
      ),
      ...(await homePathsOf(this.#site, caller.user, written, spec)),
      submittedMs,
      deadlineMs: spec.deadline === undefined ? undefined : deadlineMsOf(spec.deadline, submittedMs, 'spec.deadline'),
    }
    return this.#quote(job, signal)
  }

  async #quote(job: JobRecord, signal: AbortSignal): Promise<Result<'job.plan'>> {
    const { driver, quotes } = this.#site
    const ticket = ++this.#lastTicket
    const late = new AbortController()
    const timer = setTimeout(() => late.abort(), ANSWER_MS)
    const answer = once(quotes, String(ticket), { signal: AbortSignal.any([signal, late.signal]) })
    driver.dispatch({ type: 'quote', ticket, job })
    try {
      return (await answer)[0]
    } catch {
      throw new ActionError("the scheduler made no plan in time: try again; the node's log may have the cause")
    } finally {
      clearTimeout(timer)
    }
  }
}
