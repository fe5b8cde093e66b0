/** `peerbatch delete`. Jobs that filters choose are listed first, and go only once the user has agreed. */
import { createInterface } from 'node:readline'
import pMap from 'p-map'
import type { JobStatus } from '../../../../protocols/rpc/jobs.ts'
import type { Result, State } from '../../../../protocols/rpc.ts'
import { RPC_ERROR, RpcError } from '../../../../protocols/rpc-errors.ts'
import { counted } from '../../../../protocols/units.ts'
import { ActionError, InputError } from '../../../base/errors.ts'
import type { Client } from '../../client/index.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { exitStatusOf } from '../exit.ts'
import { localTime, note, print, printJson, table } from '../output.ts'
import { pagesOf } from '../pages.ts'

const DELETED_AT_ONCE = 16

interface DeleteOptions extends ClientOptions {
  state?: State[]
  /** Seconds */
  olderThan?: number
  name?: string
  user?: string
  yes?: boolean
  dryRun?: boolean
}

type Deleted = Result<'job.delete'>

export async function run(jobIds: string[], options: DeleteOptions): Promise<void> {
  const { state, olderThan, name, user, yes, dryRun, json } = options
  const hasFilters = (state ?? olderThan ?? name ?? user) !== undefined
  if (hasFilters === jobIds.length > 0) {
    throw new InputError(
      `give job ids, or else filters such as --state failed and --older-than 30d${hasFilters ? ', but not both' : ''}`,
    )
  }
  const client = connect(options)
  if (!hasFilters && !dryRun) {
    const deleted = await deleteAll(client, [...new Set(jobIds)], options)
    if (json) printJson(jobIds.length === 1 ? deleted[0] : { jobs: deleted })
    return
  }
  const jobs = hasFilters
    ? await matching(client, options)
    : await Promise.all(jobIds.map((jobId) => client.call('job.get', { jobId })))
  const rows = jobs.map((job) => [
    job.jobId,
    job.state,
    job.endedAt && localTime(job.endedAt),
    job.taskCount,
    job.user,
    job.name,
  ])
  const show = json ? note : print
  if (jobs.length > 0) show(table([['JOB', 'STATE', 'ENDED', 'TASKS', 'USER', 'NAME'], ...rows]))
  if (jobs.length === 0 || dryRun) {
    if (json) printJson({ jobs })
    return note(jobs.length > 0 ? 'dry run: nothing was deleted' : 'no ended job matches')
  }
  if (!yes) await confirm(`${counted(jobs.length, 'job')}, with all outputs and logs`)
  const deleted = await deleteAll(
    client,
    jobs.map(({ jobId }) => jobId),
    options,
  )
  if (json) printJson({ jobs: deleted })
}

async function matching(
  client: Client,
  { state, olderThan = -Infinity, name = '*', user }: DeleteOptions,
): Promise<JobStatus[]> {
  // The owner is shown every user's jobs.
  const whose = user ?? (await client.call('site.status', {})).user
  const pattern = name
    .replace(/[\\^$.+()[\]{}|]/g, '\\$&')
    .replace(/\*+/g, '.*')
    .replaceAll('?', '.')
  const named = new RegExp(`^${pattern}$`, 'su')
  const beforeMs = Date.now() - 1000 * olderThan
  const found: JobStatus[] = []
  for await (const { jobs } of pagesOf((page) => client.call('job.list', page))) {
    for (const job of jobs) {
      const isOldEnough = job.endedAt !== null && Date.parse(job.endedAt) < beforeMs
      if (isOldEnough && job.user === whose && (state?.includes(job.state) ?? true) && named.test(job.name))
        found.push(job)
    }
  }
  return found
}

async function confirm(what: string): Promise<void> {
  if (!process.stdin.isTTY) throw new InputError(`nothing was deleted: add --yes to delete ${what}`)
  process.stderr.write(`Delete ${what}? [y/N] `)
  for await (const answer of createInterface({ input: process.stdin })) {
    process.stdin.pause()
    if (/^\s*y(es)?\s*$/i.test(answer)) return
    break
  }
  throw new ActionError('nothing was deleted')
}

/** One job that cannot be deleted does not spare the others. */
async function deleteAll(client: Client, jobIds: string[], { json }: DeleteOptions): Promise<Deleted[]> {
  const deleteOne = async (jobId: string): Promise<Deleted[]> => {
    try {
      const result = await client.call('job.delete', { jobId })
      if (!json) print(`deleted job ${jobId}`)
      return [result]
    } catch (error) {
      if (!(error instanceof RpcError) || error.code === RPC_ERROR.unauthorized || jobIds.length === 1) throw error
      note(`error: ${jobId}: ${error.message}`)
      process.exitCode = exitStatusOf(error)
      return []
    }
  }
  const deleted = (await pMap(jobIds, deleteOne, { concurrency: DELETED_AT_ONCE })).flat()
  const hosts = [...new Set(deleted.flatMap(({ unconfirmed }) => unconfirmed))]
  if (hosts.length > 0)
    note(`not yet confirmed by ${hosts.join(', ')}: a host that is away or must upgrade is told when it is back`)
  return deleted
}
