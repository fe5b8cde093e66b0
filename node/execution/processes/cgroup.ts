/**
 * A control group for one attempt, in which the kernel itself holds it to its memory and its number of processes.
 * It lies within the worker's own, so whatever limits the worker still limits its tasks.
 */
import { closeSync, existsSync, mkdirSync, openSync, readFileSync, readSync, rmdirSync, writeFileSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { getOrAdd } from '../../../src/model/collections/multimap.ts'
import { orElse } from '../../base/errors.ts'

const MOUNT = '/sys/fs/cgroup'
/** What systemd's `DelegateSubgroup=` must be. A v2 group with processes in it can have no limited children. */
const SUBGROUP = 'peerbatch'

/** The group's folder for each controller. Under cgroup v2 they are one and the same. */
export interface CgroupPaths {
  memory: string
  pids: string
}

const scratch = Buffer.allocUnsafe(1024)
let found: { parents: CgroupPaths | undefined } | undefined

/** Where this process may make groups, if anywhere. Tried once. */
export function cgroupParents(): CgroupPaths | undefined {
  found ??= { parents: [findV1, findV2].map(ifUsable).find(Boolean) }
  return found.parents
}

export class Cgroup {
  readonly paths: CgroupPaths
  /** Files of counts stay open, as a kept sandbox reads them after every task. */
  readonly #counts = new Map<string, number>()

  constructor(paths: CgroupPaths) {
    this.paths = paths
  }

  static under({ memory, pids }: CgroupPaths, name: string): Cgroup {
    return new Cgroup({ memory: join(memory, `peerbatch-${name}`), pids: join(pids, `peerbatch-${name}`) })
  }

  make(memoryBytes: number | undefined, processes: number | undefined): void {
    for (const dir of this.#folders) mkdirSync(dir)
    const { memory, pids } = this.paths
    writeFileSync(join(pids, 'pids.max'), String(processes ?? 'max'))
    if (memoryBytes === undefined) return
    writeFileSync(join(memory, this.#isV2 ? 'memory.max' : 'memory.limit_in_bytes'), String(memoryBytes))
    // Version 2 limits swap alone, and version 1 with memory. A kernel that does not count swap has neither file.
    const swap = join(memory, this.#isV2 ? 'memory.swap.max' : 'memory.memsw.limit_in_bytes')
    if (existsSync(swap)) writeFileSync(swap, String(this.#isV2 ? 0 : memoryBytes))
  }

  /** What goes before a command, so that it is in the group before it can fork. */
  get prefix(): string[] {
    const files = this.#folders.map((dir) => join(dir, 'cgroup.procs'))
    return ['/bin/sh', '-c', `${'echo $$ > "$1" && shift && '.repeat(files.length)}exec "$@"`, 'peerbatch', ...files]
  }

  /** Whether the kernel killed a process for this group's limit, and not for the whole machine's want of memory. */
  ranOutOfMemory(): boolean {
    const of = (file: string): string => this.#readCounts(this.paths.memory, file)
    if (this.#isV2) return ['oom', 'oom_kill'].every((event) => happened(event, of('memory.events')))
    if (!happened('oom_kill', of('memory.oom_control'))) return false
    return Number(of('memory.max_usage_in_bytes')) >= 0.9 * Number(of('memory.limit_in_bytes'))
  }

  ranOutOfProcesses(): boolean {
    return happened('max', this.#readCounts(this.paths.pids, 'pids.events'))
  }

  members(): number[] {
    return read(join(this.paths.pids, 'cgroup.procs')).split('\n').filter(Boolean).map(Number)
  }

  /** A group that still holds a process stays. */
  remove(): void {
    for (const fd of this.#counts.values()) closeSync(fd)
    this.#counts.clear()
    for (const dir of this.#folders) orElse(undefined, () => rmdirSync(dir))
  }

  #readCounts(folder: string, file: string): string {
    return orElse('', () => {
      const fd = getOrAdd(this.#counts, file, () => openSync(join(folder, file), 'r'))
      return scratch.toString('latin1', 0, readSync(fd, scratch, 0, scratch.length, 0))
    })
  }

  get #folders(): string[] {
    return [...new Set(Object.values(this.paths))]
  }

  get #isV2(): boolean {
    return this.paths.memory === this.paths.pids
  }
}

function findV1(): CgroupPaths | undefined {
  const [memory, pids] = ['memory', 'pids'].map((controller) => {
    const own = ownGroup(controller)
    return own && join(MOUNT, controller, own)
  })
  return memory && pids ? { memory, pids } : undefined
}

function findV2(): CgroupPaths | undefined {
  const own = ownGroup('')
  if (!own || basename(own) !== SUBGROUP) return undefined
  const parent = join(MOUNT, dirname(own))
  writeFileSync(join(parent, 'cgroup.subtree_control'), '+memory +pids')
  return { memory: parent, pids: parent }
}

function ifUsable(find: () => CgroupPaths | undefined): CgroupPaths | undefined {
  let trial: Cgroup | undefined
  try {
    const parents = find()
    trial = parents && Cgroup.under(parents, `trial-${process.pid}`)
    trial?.make(2 ** 30, 1)
    return parents
  } catch {
    return undefined
  } finally {
    trial?.remove()
  }
}

function ownGroup(controller: string): string | undefined {
  return new RegExp(`^\\d+:${controller}:(.+)`, 'm').exec(read('/proc/self/cgroup'))?.[1]
}

function happened(event: string, counts: string): boolean {
  return new RegExp(`^${event} [1-9]`, 'm').test(counts)
}

function read(file: string): string {
  return orElse('', () => readFileSync(file, 'utf8'))
}
