/** What one task of a job needs, as hosts are told it. */

import type { JobSpec } from '../../protocols/job-spec.ts'
import type { Shape } from '../../protocols/peer.ts'
import { newestLibc, treesOf } from '../../protocols/software-rules.ts'
import { OWNER } from '../../protocols/users.ts'
import { digest } from './digest.ts'
import type { JobRecord } from './records/home.ts'

/** The part that the job's record does not tell. */
type Known = Pick<Shape, 'expectedMs' | 'inputBytes' | 'needs' | 'tenancy' | 'renter'>

export function shapeOf(record: JobRecord, { expectedMs, inputBytes, needs, tenancy, renter }: Known): Shape {
  const { resources, requires, workdir, batch, modules, datasets } = record.spec
  const { cpus = 1, memoryMiB = 0, gpuType, gpus = gpuType ? 1 : 0, diskMiB, nodes, timeSeconds } = resources
  return {
    cpus,
    memoryMiB,
    gpus,
    gpuType,
    diskMiB,
    nodes,
    ...softwareShape(record.spec),
    modules: modules?.length ? modules : undefined,
    datasets: datasets?.length ? [...new Set(datasets)] : undefined,
    ...requires,
    limitMs: timeSeconds === undefined ? undefined : timeSeconds * 1000,
    expectedMs,
    inputBytes,
    isSliceable: record.spec.checkpoint && true,
    inPlace: workdir ? true : undefined,
    system: workdir ? batch?.system : undefined,
    needs,
    submitter: submitterOf(record),
    project: projectOf(record),
    tenancy,
    renter,
  }
}

/** An image brings its own C library. */
function softwareShape(spec: JobSpec): Pick<Shape, 'trees' | 'arch' | 'libc'> | undefined {
  const { software = [], image } = spec
  if (!image && software.length === 0) return undefined
  return {
    trees: treesOf(spec).map(({ sha256, packedBytes, unpackedBytes }) => ({
      key: digest(sha256),
      packedBytes,
      unpackedBytes,
    })),
    arch: image?.arch ?? software.find(({ arch }) => arch)?.arch,
    libc: image ? undefined : newestLibc(software.map(({ libc }) => libc)),
  }
}

export function unpackedBytesOf({ trees = [] }: Pick<Shape, 'trees'>): number {
  return trees.reduce((sum, tree) => sum + tree.unpackedBytes, 0)
}

/** A number that stands for the user whom an instance serves. It is no secret: a peer sees it only beside that user's name. */
export function tenancyOf(user: string, cloud: 'any' | 'private'): number {
  return digest(`${cloud} ${user}`)
}

/** Tells a site's users apart, so that hosts can serve them in turn. The owner has no number. */
function submitterOf({ user, aliases }: JobRecord): number | undefined {
  return user === OWNER ? undefined : (aliases?.user ?? digest(user) % 2 ** 24)
}

function projectOf({ spec: { project }, aliases }: JobRecord): number | undefined {
  return project === undefined ? undefined : (aliases?.project ?? digest(project))
}
