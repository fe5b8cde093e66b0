/** `peerbatch submit`. Standard output gets the job's id and nothing else, so that scripts can capture it. */
import { setTimeout as sleep } from 'node:timers/promises'
import { stringify } from 'yaml'
import { countTasks } from '../../../../protocols/job-parts.ts'
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import { counted } from '../../../../protocols/units.ts'
import { InputError } from '../../../base/errors.ts'
import type { Client, JobStatus } from '../../client/index.ts'
import { describeCostAndDeadline, hasEnded } from '../../wording/status.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { note, print, printJson } from '../output.ts'
import { checkDestination, describeFetch, fetchOutputs, makeDestination } from '../results/outputs.ts'
import { deliverIfPending } from '../results/pending-delivery.ts'
import { describeEnd, reportFailure, watchJob } from '../results/watch.ts'
import { prepare, type Submission } from '../submission/prepare.ts'
import { send } from '../submission/send.ts'
import type { SpecFlags, Words } from '../submission/spec-flags.ts'

const EARLY_STATUS_MS = 500
/** Long enough for the scheduler's first review of a deadline. */
const DEADLINE_REVIEW_MS = 2_000
const POLL_MS = 25

interface SubmitOptions extends ClientOptions, SpecFlags {
  wait?: boolean
  to?: string
  dryRun?: boolean
}

export async function run(words: Words, options: SubmitOptions): Promise<void> {
  if (options.to !== undefined) {
    if (!options.wait)
      throw new InputError('--to needs --wait: add it, or use `peerbatch fetch` once the job has ended')
    await checkDestination(options.to)
  }
  const submission = await prepare(
    words,
    options,
    options.dryRun ? {} : { client: () => connect(options), uploads: true },
  )
  if (options.dryRun && options.reuse)
    note('a dry run asks no node, so it counts the tasks that --reuse would spare too')
  if (options.dryRun) return printDryRun(submission, options)

  const client = connect(options)
  const accepted = await send(client, submission)
  const { jobId, defaults, remarks } = accepted
  if (!options.json) print(jobId)
  else if (options.wait) note(`submitted job ${jobId}`)
  else printJson(accepted)
  if (defaults.length > 0) note(`defaults applied: ${defaults.join(', ')}`)
  for (const remark of remarks) note(remark)
  const awaitsReview = submission.spec.deadline !== undefined && !options.json
  await (options.wait
    ? waitAndFetch(client, jobId, submission.spec, options)
    : reportEarlyStatus(client, jobId, awaitsReview))
}

async function printDryRun({ spec, listed }: Submission, { json }: SubmitOptions): Promise<void> {
  const hasAddresses = listed.some(({ remote }) => remote)
  const shown = hasAddresses ? (await import('../submission/remote-inputs.ts')).withAddresses(spec, listed) : spec
  const taskCount = countTasks(spec)
  if (json) {
    printJson({ spec: shown, taskCount })
  } else {
    // In quotes, no reader can take text for anything else.
    process.stdout.write(stringify(shown, { defaultStringType: 'QUOTE_DOUBLE', defaultKeyType: 'PLAIN', lineWidth: 0 }))
    const steps = spec.steps ? ` in ${counted(Object.keys(spec.steps).length, 'step')}` : ''
    note(`dry run: ${counted(taskCount, 'task')}${steps}; nothing was submitted`)
  }
}

async function waitAndFetch(client: Client, jobId: string, spec: JobSpec, options: SubmitOptions): Promise<void> {
  const { to, json, inputs, outputs } = options
  const job = await watchJob(client, jobId)
  await deliverIfPending(client, job)
  if (json) printJson(job)
  note(describeEnd(job))
  await reportFailure(client, job)
  // A batch script that names its files has always been fetched to a folder of its own.
  if (spec.deliver?.length && to === undefined && !(spec.batchScript && (inputs || outputs))) return
  if (to !== undefined) makeDestination(to)
  const fetched = await fetchOutputs(client, job, { to: to ?? jobId })
  if (fetched.tree.length > 0) note(describeFetch(fetched, to ?? jobId))
  else if (job.state === 'succeeded') note(`no files came back; \`peerbatch logs ${jobId}\` shows what it printed`)
}

/** Watches the new job for a moment, so that a user who does not wait still learns if it cannot start or will be late. */
async function reportEarlyStatus(client: Client, jobId: string, awaitsReview: boolean): Promise<void> {
  const signal = AbortSignal.timeout(awaitsReview ? DEADLINE_REVIEW_MS : EARLY_STATUS_MS)
  let job: JobStatus | undefined
  try {
    for (;;) {
      job = await client.call('job.get', { jobId }, { signal })
      if (awaitsReview ? job.warning || hasEnded(job) : job.state !== 'pending') break
      await sleep(POLL_MS, undefined, { signal })
    }
  } catch {
    // The time is up, or the node has gone. The job is accepted either way, so submit has succeeded.
  }
  if (!job) return
  const terms = describeCostAndDeadline(job)
  if (terms) note(terms)
  if (job.reason && (job.state === 'cancelled' || job.reason.startsWith('waiting for job'))) {
    note(`${job.state}: ${job.reason}`)
  } else if (job.state === 'pending' && job.reason) {
    const until = job.budgetUsd > 0 ? 'appears, or, if it may rent, an instance' : 'appears'
    note(`pending: ${job.reason}\nThe job waits until a fitting site ${until}; \`peerbatch cancel ${jobId}\` ends it.`)
  }
  if (job.warning) note(`warning: ${job.warning}`)
}
