/**
 * Makes room for a mount inside a folder that cannot be changed, and has nothing fit at that path. The folder is covered
 * with an empty one, which is given its entries again one by one. So bubblewrap never meets a link on its way to a
 * mount point, and a stranger's tree cannot lead it, with the rights that it has, to any other place.
 */

import { lstatSync, readdirSync, readlinkSync, type Stats, statSync } from 'node:fs'
import { join, relative } from 'node:path'
import { isWithin } from '../../../protocols/mount-rules.ts'
import { foldersAbove } from '../../../protocols/tree.ts'
import { getOrAdd } from '../../../src/model/collections/multimap.ts'
import { orElse } from '../../base/errors.ts'
import { CannotStartError } from '../verdict.ts'

/** bubblewrap takes 9,000 arguments, and slows down with each mount. */
const MOST_ENTRIES = 2_500

/** One mount, and how it is made. */
export interface Layer {
  target: string
  /** bubblewrap's options, up to the target. */
  options: string[]
  /** The folder that it shows, if later layers may need room in it. */
  folder?: string
  isFile?: boolean
  /** Its mount point is known to be there, or may be made. */
  hasRoom?: boolean
}

/** An empty folder over a part of a layer. It is to be made read-only once all is mounted. */
interface Cover {
  target: string
  folder: string
  /** The entries that are in the way. */
  without: Set<string>
}

export interface Stacking {
  /** Goes before every target. */
  prefix: string
  /** Whether the task may list the folder. One that it may not is left out, as a cover would open it. */
  mayList(folder: Stats): boolean
  /** Whether the task may make files in a cover of this folder. They are gone when it ends. */
  staysWritable?(folder: string): boolean
  /** Of the option that mounts an entry again. */
  rebind: '--ro-bind-try' | '--dev-bind-try'
}

/** The options for each layer, with those for its covers, and the options that make the covers read-only. */
export function stackLayers(layers: Layer[], stacking: Stacking): { options: string[][]; sealing: string[] } {
  const { prefix } = stacking
  const bases = layers.map(({ target }, at) =>
    layers.findLast((below, other) => other < at && isWithin(target, below.target)),
  )
  const covers = new Map<Layer, Map<string, Cover>>()
  for (const [at, layer] of layers.entries()) {
    const base = bases[at]
    const found = base && !layer.hasRoom && obstacleTo(layer, base, stacking)
    if (!found) continue
    const { target, folder, name } = found
    const ofBase = getOrAdd(covers, base, () => new Map())
    getOrAdd(ofBase, target, () => ({ target, folder, without: new Set<string>() })).without.add(name)
  }
  const made = new Map<Layer | undefined, Set<string>>()
  const sealing: string[] = []
  const options = layers.map((layer, at) => {
    // Left to itself, bubblewrap makes a mount's parents for their owner alone.
    const base = bases[at]
    const known = getOrAdd(made, base, () => new Set())
    const parents = foldersAbove(layer.target).filter(
      (path) => path.length > (base?.target.length ?? 0) && !known.has(path),
    )
    for (const parent of parents) known.add(parent)
    const own = [...(covers.get(layer)?.values() ?? [])].sort((a, b) => a.target.length - b.target.length)
    for (const { target, folder } of own) {
      if (stacking.staysWritable?.(folder)) continue
      if (!layers.slice(at + 1).some((above) => isWithin(target, above.target)))
        sealing.push('--remount-ro', prefix + target)
    }
    return [
      ...(layer.hasRoom ? [] : parents.flatMap((parent) => ['--dir', prefix + parent])),
      ...(own[0]?.target === layer.target ? [] : [...layer.options, prefix + layer.target]),
      ...own.flatMap((cover) => coverOptions(cover, stacking)),
    ]
  })
  return { options, sealing }
}

/** The first entry on the way down to the layer's mount point that is missing, or is not what it must be. */
function obstacleTo(
  layer: Layer,
  base: Layer,
  { mayList }: Stacking,
): (Omit<Cover, 'without'> & { name: string }) | undefined {
  let { target, folder } = base
  if (folder === undefined || !orElse(false, () => statSync(`${folder}`).isDirectory())) return undefined
  const names = relative(target, layer.target).split('/').filter(Boolean)
  for (const [at, name] of names.entries()) {
    const path: string = join(folder, name)
    const stats = orElse(undefined, () => lstatSync(path, { throwIfNoEntry: false }))
    const isLast = at === names.length - 1
    const isFit = isLast && layer.isFile ? stats?.isFile() : stats?.isDirectory() && (isLast || mayList(stats))
    if (!isFit) return { target, folder, name }
    folder = path
    target = join(target, name)
  }
  return undefined
}

function coverOptions({ target, folder, without }: Cover, { prefix, rebind }: Stacking): string[] {
  const entries = readdirSync(folder, { withFileTypes: true }).filter(({ name }) => !without.has(name))
  if (entries.length > MOST_ENTRIES) {
    throw new CannotStartError(
      'the task',
      `nothing can be mounted in ${target}, which has over ${MOST_ENTRIES} entries: move the software to a smaller folder`,
    )
  }
  const again = entries.flatMap((entry) => {
    const [source, place] = [join(folder, entry.name), prefix + join(target, entry.name)]
    return entry.isSymbolicLink()
      ? orElse([], () => ['--symlink', readlinkSync(source), place])
      : [rebind, source, place]
  })
  return ['--tmpfs', prefix + target, ...again]
}
