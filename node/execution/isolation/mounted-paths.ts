/**
 * Plans a task's `mounts`: the parts of its folder that it also finds at absolute paths. Nothing here does any I/O.
 * What is mounted, and every mount point inside it, is staged with the inputs and checked as one tree with them. So
 * bubblewrap makes nothing in the task's folder, and meets none of a stranger's links on its way.
 */

import { posix } from 'node:path'
import type { InputEntry } from '../../../protocols/files.ts'
import { isWithin, whyNoMountAt } from '../../../protocols/mount-rules.ts'
import {
  barePath,
  EMPTY_SHA256,
  foldersAbove,
  isFile,
  pathsTakenBy,
  treeProblems,
  withFoldersAbove,
} from '../../../protocols/tree.ts'
import type { Launch } from '../../../protocols/worker.ts'
import type { Additions, Attachment } from '../task-files/attachments.ts'
import { CannotStartError } from '../verdict.ts'
import type { Mount } from './visibility.ts'

export interface MountedPaths extends Additions {
  /** The task's mounts and the others, each by its target. A project that is copied is not among them. */
  layers: Map<string, Layer>
}

/** Of one of the task's mounts, `path` is in its folder, and stands in for the `source`. */
type Layer = Mount & { path?: string }

/** `others` are mounted with the task's own: its software, and the host's folders that it must go on seeing. */
export function planMountedPaths(launch: Launch, others: Mount[]): MountedPaths {
  const { mounts = {}, cwd, inputs } = launch
  const plan: MountedPaths = { layers: new Map(), newFolders: [], mountPoints: [], projects: [] }
  const { layers } = plan
  if (Object.keys(mounts).length === 0) return { ...plan, layers: new Map(others.map((each) => [each.target, each])) }

  const files = new Set(inputs.filter(isFile).map(({ path }) => path))
  for (const [target, path] of Object.entries(mounts)) {
    const why = whyNoMountAt(target, { hasImage: launch.image !== undefined })
    if (why) refuse(why)
    layers.set(target, { source: path, target, path, isWritable: true, isFile: files.has(path) })
  }
  for (const other of others.toSorted((a, b) => a.target.length - b.target.length)) {
    const path = other.isPartial ? pathAt(other.target, layers) : undefined
    if (path !== undefined) plan.projects.push({ source: other.source, path })
    else if (layers.get(other.target)?.path === undefined) layers.set(other.target, other)
    else refuse(`${other.target} is both a mount and software`)
  }

  for (const layer of [...layers.values()]) {
    const point = pathAt(layer.target, layers, posix.dirname(layer.target))
    if (point === undefined) continue
    if (point === layer.path) layers.delete(layer.target)
    else {
      layers.set(layer.target, { ...layer, hasRoom: true })
      plan.mountPoints.push({ ...emptyEntry(layer.isFile ? point : `${point}/`), shared: true })
    }
  }
  const folders = [...Object.values(mounts).filter((path) => !files.has(path)), (cwd && pathAt(cwd, layers)) || '.']
    .filter((path) => path !== '.')
    .map((path) => emptyEntry(`${path}/`))
  const given = pathsTakenBy(inputs)
  plan.newFolders = folders.filter((folder) => !given.has(barePath(folder)))
  assertOneTree(launch, [...folders, ...plan.mountPoints.filter(({ path }) => !files.has(path))])
  return plan
}

/** With the sources that they have on the host. `attached` shows within a mount as it does in the task's folder. */
export function layersOf({ layers }: MountedPaths, taskFolder: string, attached: Attachment[]): Mount[] {
  return [...layers.values()].flatMap(({ path, ...layer }): Mount[] => {
    if (path === undefined) return [layer]
    const outer = attached.find((each) => isWithin(path, each.path))
    if (outer) return [{ ...layer, source: outer.source + path.slice(outer.path.length), isWritable: false }]
    const inner = attached
      .filter((each) => path === '.' || isWithin(each.path, path))
      .map((each) => ({ ...each, target: posix.join(layer.target, posix.relative(path, each.path)) }))
      .filter(({ target }) => innermostAt(target, layers)?.target === layer.target)
      .map(({ source, target }) => ({ source, target, hasRoom: true }))
    return [{ ...layer, source: posix.join(taskFolder, path) }, ...inner]
  })
}

/** The path in the task's folder that shows at `target`, through the layer that holds `through`. */
function pathAt(target: string, layers: MountedPaths['layers'], through = target): string | undefined {
  const outer = innermostAt(through, layers)
  return outer?.path === undefined ? undefined : posix.join(outer.path, target.slice(outer.target.length))
}

function innermostAt(target: string, layers: MountedPaths['layers']): Layer | undefined {
  return layers.get(withFoldersAbove(target).findLast((path) => layers.has(path)) ?? '')
}

function assertOneTree({ inputs, datasets = [] }: Launch, added: InputEntry[]): void {
  const [problem] = treeProblems([...inputs, ...added])
  if (problem) refuse(problem.message)
  const dataset = datasets.find(({ name }) => added.some(({ path }) => foldersAbove(path).includes(name)))
  if (dataset) refuse(`the dataset ${dataset.name} can only be mounted whole, with nothing inside it`)
}

function refuse(why: string): never {
  throw new CannotStartError('the task', `its mounts cannot be made: ${why}`)
}

function emptyEntry(path: string): InputEntry {
  return { path, sha256: EMPTY_SHA256, sizeBytes: 0 }
}
