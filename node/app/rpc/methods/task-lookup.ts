/** Finds the task that a call names, or says that there is none. */
import type { CheckedParams } from '../../../../protocols/rpc.ts'
import { RPC_ERROR, RpcError } from '../../../../protocols/rpc-errors.ts'
import type { Site } from '../../../site/site.ts'
import { type Part, partsOf } from './parts.ts'

type Query = CheckedParams<'task.explain'>

export function findTask(site: Site, query: Query): { part: Part; position: number } {
  const part = partOf(site, query)
  return { part, position: positionOf(part, query) }
}

function partOf(site: Site, { jobId, step, round }: Query): Part {
  const all = partsOf(site, jobId, step)
  const rounds = all.filter(({ stage }) => stage?.step === all[0]?.stage?.step)
  const [first] = rounds as [Part]
  if (round === undefined) return rounds.findLast((part) => part.hasOpened) ?? first
  const part = first.stage?.rounds ? rounds[round - 1] : undefined
  if (part) return part
  const fix = first.stage?.rounds ? `it has ${first.stage.rounds}` : 'it is not repeated'
  throw new RpcError(RPC_ERROR.notFound, `${nameOf(jobId, first)} has no round ${round}: ${fix}`)
}

function positionOf(part: Part, { jobId, index }: Query): number {
  const { list } = part
  const position = index === undefined ? 0 : list.positionOf(index)
  if (position !== undefined) return position
  const span = `${list.indexOf(0)} to ${list.indexOf(list.count - 1)}`
  throw new RpcError(RPC_ERROR.notFound, `${nameOf(jobId, part)} has no task ${index}: its indexes run from ${span}`)
}

function nameOf(jobId: string, { stage }: Part): string {
  return stage ? `step ${stage.step}` : `job ${jobId}`
}
