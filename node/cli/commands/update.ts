/** `peerbatch update` */
import { InputError } from '../../errors.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { note, print, printJson } from '../output.ts'
import { describeJob } from '../results/job-text.ts'

export async function run(
  jobId: string,
  options: ClientOptions & { deadline?: string; budget?: number },
): Promise<void> {
  const { deadline, budget: budgetUsd } = options
  if (deadline === undefined && budgetUsd === undefined) {
    throw new InputError('nothing to change: give --deadline, --budget or both')
  }
  const changes = { deadline: deadline === 'none' ? null : deadline, budgetUsd }
  const job = await connect(options).call('job.update', { jobId, ...changes })
  if (options.json) printJson(job)
  else print(describeJob(job))
  for (const remark of job.remarks) note(remark)
}
