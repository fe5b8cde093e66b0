/** `peerbatch explain` */

import { counted } from '../../../../protocols/units.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { localTime, print, printJson, table } from '../output.ts'
import { describeJob } from '../results/job-text.ts'

export async function run(jobId: string, options: ClientOptions): Promise<void> {
  const client = connect(options)
  const explanation = await client.call('job.explain', { jobId })
  if (options.json) return printJson(explanation)
  const { job, events, omittedEvents, expectedStartAt } = explanation
  const workflow = job.stepCount > 0 ? await client.call('job.steps', { jobId }) : undefined
  const paragraphs = [
    describeJob(job, workflow?.steps),
    table(events.map(({ at, text }) => [localTime(at), text])),
    omittedEvents > 0 && `${counted(omittedEvents, 'event')} from the middle of this history are left out`,
    expectedStartAt && `expected start: ${localTime(expectedStartAt)}`,
  ]
  print(paragraphs.filter(Boolean).join('\n\n'))
}
