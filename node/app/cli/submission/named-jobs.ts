/** `-hold_jid NAME` and `--dependency=singleton` wait for jobs by name, and a spec only by id. */
import picomatch from 'picomatch'
import { JobId } from '../../../../protocols/ids.ts'
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import type { Client, JobStatus } from '../../client/index.ts'
import { hasEnded } from '../../wording/status.ts'
import { note } from '../output.ts'
import { pagesOf } from '../pages.ts'

/** Each of `names` may also be an id, and may stand in `spec.after` as one. As under qsub, none need match. */
export async function afterNamedJobs(client: Client, spec: JobSpec, names: string[]): Promise<JobSpec> {
  if (names.length === 0) return spec
  const matches = picomatch(names, { dot: true, nonegate: true, noextglob: true, nobrace: true })
  const after = spec.after?.filter(({ job }) => !names.includes(job)) ?? []
  // The owner is shown every user's jobs, but a name stands only for one's own.
  const { user } = await client.call('site.status', {})
  const isNamed = (job: JobStatus): boolean => names.includes(job.jobId) || (job.user === user && matches(job.name))
  const found: JobId[] = []
  for await (const { jobs } of pagesOf((page) => client.call('job.list', page))) {
    for (const job of jobs) if (!hasEnded(job) && isNamed(job)) found.push(JobId.parse(job.jobId))
  }
  note(found.length > 0 ? `those jobs are ${found.join(', ')}` : 'there is no such job, so it starts at once')
  return { ...spec, after: [...after, ...found.map((job) => ({ job, when: 'ended' as const }))] }
}
