/** What one delivery is to write, and where each of a task's outputs belongs. Nothing here does any I/O. */

import { posix } from 'node:path'
import type { DeliveryTarget } from '../../protocols/delivery.ts'
import type { TreeEntry } from '../../protocols/files.ts'
import type { JobSpec } from '../../protocols/job-spec.ts'
import { isWithin } from '../../protocols/mount-rules.ts'
import { barePath, targetOf, withFoldersAbove } from '../../protocols/tree.ts'

export interface DeliveryOrder {
  jobId: string
  targets: DeliveryTarget[]
  mounts?: Record<string, string>
  /** The home folders of the user and of the task. */
  homes: string[]
  /** The folders of the job's software, which its tasks could only read. */
  software: string[]
  outputs: TreeEntry[]
  /** Those of the task's inputs that have the path of an output. */
  originals: TreeEntry[]
}

/** One output, and where it goes. */
export interface Parcel {
  entry: TreeEntry
  target: DeliveryTarget
  /** From the target's `to`. Empty for the output that its `from` names. */
  path: string
  original?: TreeEntry
}

/** `home` is the folder of the account that delivers. */
export function placesOf(
  { deliver = [], mounts, env, software = [] }: JobSpec,
  home: string,
): Pick<DeliveryOrder, 'targets' | 'mounts' | 'homes' | 'software'> {
  const readOnly = software.filter(({ partial }) => !partial).map(({ path }) => path)
  return { targets: deliver, mounts, homes: [home, env.HOME ?? []].flat(), software: readOnly }
}

export function originalsOf(outputs: TreeEntry[], ...inputs: TreeEntry[][]): TreeEntry[] {
  const paths = new Set(outputs.map(({ path }) => path))
  return inputs.flatMap((tree) => tree.filter(({ path }) => paths.has(path)))
}

export function parcelsOf(order: DeliveryOrder): Parcel[] {
  const originals = new Map(order.originals.map((entry) => [entry.path, entry]))
  const targets = new Map(order.targets.map((target) => [target.from, target]))
  /** By the innermost target that holds it. */
  const route = (inTask: string): Pick<Parcel, 'target' | 'path'> | undefined => {
    const target = targets.get(withFoldersAbove(inTask).findLast((path) => targets.has(path)) ?? '.')
    return target && { target, path: posix.relative(target.from, inTask) }
  }
  return order.outputs.flatMap((entry) => {
    const way = route(barePath(entry))
    if (!way) return []
    const parcel = { entry, ...way, original: originals.get(entry.path) }
    if (entry.link === undefined) return parcel
    // Parts of a task's folder may lie apart at home, and a link from one to another then becomes absolute.
    const linked = targetOf(entry) || '.'
    const wayOfLinked = route(linked)
    const seenAt = isInPlace(parcel, order) ? absolutePathOf(linked, order.mounts) : undefined
    const wanted = seenAt ?? (wayOfLinked && destinationOf(wayOfLinked))
    const holds = wanted === undefined || posix.resolve(destinationOf(way), '..', entry.link) === wanted
    return holds ? parcel : { ...parcel, entry: { ...entry, link: wanted } }
  })
}

/** Whether the task knew the output by the very path that it goes to. */
export function isInPlace(parcel: Parcel, { mounts }: DeliveryOrder): boolean {
  return absolutePathOf(barePath(parcel.entry), mounts) === destinationOf(parcel)
}

function destinationOf({ target, path }: Pick<Parcel, 'target' | 'path'>): string {
  return posix.join(target.to, path)
}

function absolutePathOf(path: string, mounts: Record<string, string> = {}): string | undefined {
  const holders = Object.entries(mounts).filter(([, source]) => source === '.' || isWithin(path, source))
  const depthOf = (source: string): number => (source === '.' ? 0 : source.length)
  const [innermost] = holders.sort(([, a], [, b]) => depthOf(b) - depthOf(a))
  return innermost && posix.join(innermost[0], posix.relative(innermost[1], path))
}
