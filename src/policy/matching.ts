/** Whether a task could ever run on a machine, and the keys under which sites with scarce things are found. */

import { whyLacking } from '../../protocols/capabilities.ts'
import type { Shape } from '../../protocols/peer.ts'
import { libcSuffices } from '../../protocols/software-rules.ts'
import { counted, formatDuration, formatSize } from '../../protocols/units.ts'
import type { Machine } from '../../protocols/worker.ts'
import { unpackedBytesOf } from '../model/shape.ts'
import { MODULES_KEY, moduleMismatch } from './module-matching.ts'

const MiB = 2 ** 20

/** A rented machine is only for the tasks that have one of its tenancies, and may have a cap on tasks at once. */
export type Tenanted = Machine & { tenancies?: number[]; maxTasks?: number }

/** What the machine lacks, in words that follow a site's name. Undefined when the task fits. */
export function mismatch(shape: Shape, machine: Tenanted): string | undefined {
  if (machine.tenancies && !machine.tenancies.includes(shape.tenancy ?? -1)) return 'has no machine of its own for it'
  if (shape.rentedOnly && !machine.tenancies) return 'has no rented machine for it'
  const lack = shape.needs?.find((need) => machine.lacks?.includes(need))
  if (lack) return `has a worker that ${whyLacking(lack)}`
  if (shape.os && shape.os !== machine.os) return `does not run ${shape.os}`
  if (shape.arch && shape.arch !== machine.arch) return `is not ${shape.arch}`
  if (shape.needs?.includes('mounts') && machine.cannotMount) {
    return 'cannot show files at absolute paths, as bubblewrap does not work there'
  }
  if (shape.datasets && machine.cannotMount) return 'cannot mount a dataset, as bubblewrap does not work there'
  const unfit = (shape.trees || shape.modules) && softwareMismatch(shape, machine)
  if (unfit) return unfit
  for (const name in shape.labels) {
    if (machine.labels[name] !== shape.labels[name]) return `lacks the label ${name}=${shape.labels[name]}`
  }
  const { nodes = 1, maxTimeSeconds = Infinity } = machine.cluster ?? {}
  if (shape.nodes && shape.nodes > nodes) {
    return nodes > 1 ? `spreads a task over at most ${nodes} machines` : 'cannot spread a task over several machines'
  }
  if (shape.limitMs && !shape.isSliceable && shape.limitMs > maxTimeSeconds * 1000) {
    return `runs a task for at most ${formatDuration(maxTimeSeconds)}`
  }
  if (shape.cpus > machine.cpus) return `has no machine with ${counted(shape.cpus, 'CPU')}`
  if (shape.memoryMiB > machine.memoryMiB) return `has no machine with ${formatSize(shape.memoryMiB * MiB)} of memory`
  if (shape.gpus > machine.gpuDevices.length) return `has no machine with ${counted(shape.gpus, 'GPU')}`
  if (shape.gpuType && shape.gpuType !== machine.gpuType) return `has no GPU of type ${shape.gpuType}`
  if (shape.diskMiB && shape.diskMiB > machine.diskMiB) {
    return `has no machine with ${formatSize(shape.diskMiB * MiB)} of disk`
  }
  return undefined
}

function softwareMismatch(shape: Shape, machine: Machine): string | undefined {
  const missing = shape.modules && moduleMismatch(shape.modules, machine)
  if (missing) return missing
  if (!shape.trees) return undefined
  if (machine.cannotMount) return 'cannot mount software, as bubblewrap does not work there'
  if (shape.libc && !libcSuffices(machine.libc, shape.libc)) {
    return `has ${machine.libc ?? 'another C library'}, and the software needs ${shape.libc}`
  }
  const bytes = unpackedBytesOf(shape)
  return bytes > machine.diskMiB * MiB ? `has no disk for ${formatSize(bytes)} of software` : undefined
}

type Traits = Pick<Shape, 'os' | 'arch' | 'cpus' | 'memoryMiB' | 'gpus' | 'gpuType' | 'labels' | 'modules' | 'datasets'>

/** Few, as each key costs a site that has it some twenty connections to publish. Up to the least, a walk finds one soon. */
const SIZES = { cpus: [128, 64, 32, 16], memoryGiB: [1024, 256, 64] }

/** The same keys serve for what a machine has and for what a task wants. */
export function scarceKeys(traits: Traits): string[] {
  return [
    ...Object.entries(traits.labels ?? {}).map(([name, value]) => `label:${name}=${value}`),
    ...(traits.modules?.length ? [MODULES_KEY] : []),
    ...(traits.datasets ?? []).map((name) => `dataset:${name}`),
    ...(traits.gpuType ? [`gpu:${traits.gpuType}`] : []),
    ...(traits.gpus > 0 ? ['gpu'] : []),
    ...SIZES.cpus.filter((size) => traits.cpus > size).map((size) => `cpus>${size}`),
    ...SIZES.memoryGiB.filter((size) => traits.memoryMiB > 1024 * size).map((size) => `memory>${size}GiB`),
    ...(traits.arch ? [`arch:${traits.arch}`] : []),
    ...(traits.os ? [`os:${traits.os}`] : []),
  ]
}

export function siteKey(name: string): string {
  return `site:${name}`
}
