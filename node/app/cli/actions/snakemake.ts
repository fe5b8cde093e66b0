/** `peerbatch snakemake`. Snakemake gives up on a workflow when either command fails, so both ride out a restart. */
import { randomUUID } from 'node:crypto'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { ActionError, InputError } from '../../../base/errors.ts'
import { readSnakemakeJob, type SnakemakeJob } from '../../../documents/snakemake-job.ts'
import { type JobSpecInput, RPC_ERROR, RpcError, UnreachableError } from '../../client/index.ts'
import { hasEnded } from '../../wording/status.ts'
import { type ClientOptions, connect, withReconnect } from '../connect.ts'
import { note, print } from '../output.ts'
import { deliverIfPending } from '../results/pending-delivery.ts'
import { shellVariables } from '../submission/shell-variables.ts'

export async function submit(jobScript: string, options: ClientOptions): Promise<void> {
  const job = readSnakemakeJob(jobScript)
  print((job.placement && (await submitToTravel(job, options))) ?? (await submitInPlace(job, options)))
}

async function submitInPlace(job: SnakemakeJob, options: ClientOptions): Promise<string> {
  const spec: JobSpecInput = {
    ...job,
    placement: undefined,
    workdir: process.cwd(),
    env: shellVariables().env,
    // Two attempts at once would write the same files.
    whenUnreachable: 'wait',
  }
  const params = { spec, idempotencyKey: randomUUID() }
  return (await withReconnect(() => connect(options).call('job.submit', params))).jobId
}

/** Undefined if the job cannot travel, and its rule allows it to run at home. */
async function submitToTravel(job: SnakemakeJob, options: ClientOptions): Promise<string | undefined> {
  const [{ prepareToTravel }, { CannotTravelError }, { send }] = await Promise.all([
    import('../snakemake/travelling-job.ts'),
    import('../snakemake/survey.ts'),
    import('../submission/send.ts'),
  ])
  const { name: home } = await withReconnect(() => connect(options).call('site.status', {}))
  const sites = job.placement?.sites
  if (sites !== 'any' && sites?.[0] === home) return undefined
  const scratch = mkdtempSync(join(tmpdir(), 'peerbatch-'))
  try {
    const submission = await withReconnect(() => prepareToTravel(job, scratch, connect(options)))
    const idempotencyKey = randomUUID()
    const { jobId, remarks } = await withReconnect(() => send(connect(options), submission, idempotencyKey))
    for (const remark of remarks) note(remark)
    return jobId
  } catch (error) {
    if (!(error instanceof CannotTravelError)) throw error
    if (sites !== 'any') throw new InputError(`${job.name} cannot be sent to ${sites}, as ${error.message}`)
    note(`${job.name} stays at home, as ${error.message}`)
    return undefined
  } finally {
    rmSync(scratch, { recursive: true })
  }
}

export async function status(jobId: string, options: ClientOptions): Promise<void> {
  print(await statusOf(jobId, options))
}

async function statusOf(jobId: string, options: ClientOptions): Promise<'running' | 'success' | 'failed'> {
  try {
    const job = await withReconnect(() => connect(options).call('job.get', { jobId }))
    const { state, reason, warning } = job
    if (!hasEnded(job)) return 'running'
    await deliverIfPending(connect(options), job)
    if (warning) note(`job ${jobId}: ${warning}`)
    if (state === 'succeeded') return 'success'
    note(`job ${jobId}: ${reason ?? state}; see \`peerbatch logs ${jobId} --stderr\``)
    return 'failed'
  } catch (error) {
    // Tasks outlive their node, however long it is away.
    if (error instanceof UnreachableError) return 'running'
    const isUnknown = error instanceof RpcError && error.code === RPC_ERROR.notFound
    if (!(isUnknown || error instanceof ActionError)) throw error
    note(error.message)
    return 'failed'
  }
}
