/** `peerbatch snakemake`. Snakemake gives up on a workflow when either command fails, so both ride out a restart. */
import { randomUUID } from 'node:crypto'
import { readSnakemakeJob } from '../../../documents/snakemake-job.ts'
import { type JobSpecInput, RPC_ERROR, RpcError, UnreachableError } from '../../client/index.ts'
import { type ClientOptions, connect, withReconnect } from '../connect.ts'
import { note, print } from '../output.ts'
import { shellVariables } from '../submission/shell-variables.ts'

export async function submit(jobScript: string, options: ClientOptions): Promise<void> {
  const spec: JobSpecInput = {
    ...readSnakemakeJob(jobScript),
    workdir: process.cwd(),
    env: shellVariables().env,
    // Two attempts at once would write the same files.
    whenUnreachable: 'wait',
  }
  const params = { spec, idempotencyKey: randomUUID() }
  const { jobId } = await withReconnect(() => connect(options).call('job.submit', params))
  print(jobId)
}

export async function status(jobId: string, options: ClientOptions): Promise<void> {
  print(await statusOf(jobId, options))
}

async function statusOf(jobId: string, options: ClientOptions): Promise<'running' | 'success' | 'failed'> {
  try {
    const { state, reason } = await withReconnect(() => connect(options).call('job.get', { jobId }))
    if (state === 'succeeded') return 'success'
    if (state !== 'failed' && state !== 'cancelled') return 'running'
    note(`job ${jobId}: ${reason ?? state}; see \`peerbatch logs ${jobId} --stderr\``)
    return 'failed'
  } catch (error) {
    // Tasks outlive their node, however long it is away.
    if (error instanceof UnreachableError) return 'running'
    if (!(error instanceof RpcError && error.code === RPC_ERROR.notFound)) throw error
    note(error.message)
    return 'failed'
  }
}
