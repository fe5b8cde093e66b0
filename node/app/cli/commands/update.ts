/** `peerbatch update` */
import { InputError } from '../../../base/errors.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { note, print, printJson } from '../output.ts'
import { describeJob } from '../results/job-text.ts'
import type { SpecFlags } from '../submission/draft.ts'

export async function run(
  jobId: string,
  options: ClientOptions & Pick<SpecFlags, 'deadline' | 'budget' | 'goal' | 'siteCap'>,
): Promise<void> {
  const { deadline, budget: budgetUsd, goal, siteCap } = options
  if (deadline === undefined && budgetUsd === undefined && !goal && !siteCap) {
    throw new InputError('nothing to change: give --deadline, --budget, --goal or --site-cap')
  }
  const siteCaps = siteCap && Object.fromEntries(siteCap)
  const changes = { deadline: deadline === 'none' ? null : deadline, budgetUsd, goal, siteCaps }
  const job = await connect(options).call('job.update', { jobId, ...changes })
  if (options.json) printJson(job)
  else print(describeJob(job))
  for (const remark of job.remarks) note(remark)
}
