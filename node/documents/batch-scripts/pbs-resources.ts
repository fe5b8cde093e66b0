/** PBS's `-l` lists: PBS Pro's `select`, Torque's `nodes`, and the resources of a whole job. */
import { NotationError } from '../../../protocols/units.ts'
import { badValue, type Directive, namingOption, readCount, type ScriptRequest } from './request.ts'

export interface Resource {
  value: string | undefined
  directive: Directive
}

/** A number of like parts of a job, with what each has. */
interface Chunks {
  count: number
  cpus: number
  gpus: number
  memoryMiB: number
  ranks?: number
  threads?: number
}

/** Returns those that have no effect. */
export function readResources(resources: Map<string, Resource>, request: ScriptRequest): Map<string, Resource> {
  const unused = new Map(resources)
  const read = <T>(name: string, parse: (value: string) => T, ...fields: string[]): T | undefined => {
    const resource = resources.get(name)
    unused.delete(name)
    return (
      resource &&
      request.at(resource.directive, () => namingOption(`-l ${name}`, () => parse(resource.value ?? '')), ...fields)
    )
  }
  const readChunks = (name: 'select' | 'nodes'): Chunks[] | undefined => {
    const onUnused = (part: string): void => void unused.set(part, resources.get(name) as Resource)
    return read(name, (list) => list.split('+').map((text) => chunksIn(text, name, onUnused)), 'cpus', 'nodes')
  }
  request.timeSeconds = read('walltime', readTime, 'timeSeconds')
  read('wd', String)

  const selected = readChunks('select')
  const chunks = selected ?? readChunks('nodes')
  if (chunks) {
    const place = resources.get('place')?.value ?? ''
    // PBS may put several chunks on one machine. Chunks of one CPU are how scripts ask for ranks, wherever they fit.
    const isPacked =
      /\bpack\b/.test(place) || (!!selected && !/scatter/.test(place) && chunks.every(({ cpus }) => cpus <= 1))
    layOut(chunks, isPacked, request)
  }
  const nodes = request.nodes ?? 1
  const onEachNode = (text: string): number => Math.ceil(readCount(text, 0) / nodes)
  const cpus = ['ncpus', 'procs', 'mppwidth'].map((name) => read(name, onEachNode, 'cpus') ?? 0)
  request.cpus = Math.max(request.cpus ?? 0, ...cpus, read('ppn', readCount, 'cpus') ?? 0) || undefined
  request.gpus =
    Math.max(request.gpus ?? 0, read('ngpus', onEachNode, 'gpus') ?? 0, read('gpus', onEachNode, 'gpus') ?? 0) ||
    undefined

  // The first that is given counts. Virtual memory is never less than what a job really uses.
  for (const [name, per] of [
    ['mem', 'node'],
    ['pmem', 'cpu'],
    ['vmem', 'node'],
    ['pvmem', 'cpu'],
  ] as const) {
    const sizeMiB = read(name, readMiB, ...(request.memory ? [] : ['memoryMiB']))
    if (sizeMiB) request.memory ??= { sizeMiB: per === 'node' ? Math.ceil(sizeMiB / nodes) : sizeMiB, per }
  }
  return unused
}

/** As in `2:ncpus=4:mem=8gb`, or `2:ppn=4:gpus=1:bigmem`. Torque also takes a host's name for the count. */
function chunksIn(text: string, kind: 'select' | 'nodes', onUnused: (part: string) => void): Chunks {
  const chunks: Chunks = { count: 1, cpus: 1, gpus: 0, memoryMiB: 0 }
  for (const [at, part] of text.split(':').entries()) {
    const [name = '', value = ''] = part.split('=')
    if (at === 0 && /^\d*$|[$`]/.test(name)) chunks.count = readCount(name)
    else if (name === 'ncpus' || name === 'ppn') chunks.cpus = readCount(value)
    else if (name === 'ngpus' || name === 'gpus') chunks.gpus = readCount(value, 0)
    else if (name === 'mem') chunks.memoryMiB = readMiB(value)
    else if (name === 'mpiprocs') chunks.ranks = readCount(value, 0)
    else if (name === 'ompthreads') chunks.threads = readCount(value)
    else if (name) onUnused(name)
  }
  return kind === 'nodes' ? { ...chunks, ranks: chunks.cpus } : chunks
}

/** Where chunks differ and have a machine each, every machine is as large as the largest needs. */
function layOut(chunks: Chunks[], isPacked: boolean, request: ScriptRequest): void {
  const onNode = (amountOf: (chunk: Chunks) => number): number =>
    chunks.reduce((sum, chunk) => (isPacked ? sum + chunk.count * amountOf(chunk) : Math.max(sum, amountOf(chunk))), 0)
  const nodes = isPacked ? 1 : chunks.reduce((sum, { count }) => sum + count, 0)
  if (nodes > 1) request.nodes = nodes
  request.cpus = onNode(({ cpus }) => cpus)
  request.gpus = onNode(({ gpus }) => gpus)
  const sizeMiB = onNode(({ memoryMiB }) => memoryMiB)
  if (sizeMiB) request.memory = { sizeMiB, per: 'node' }
  if (request.system === 'torque') return
  const ranks = onNode(({ ranks = 1 }) => ranks)
  const threads = chunks[0]?.threads ?? (isPacked && ranks > 1 ? chunks[0]?.cpus : undefined)
  if (ranks > 1) request.layout.PBS_NUM_PPN = `${ranks}`
  if (threads) request.layout.NCPUS = `${threads}`
}

/** Seconds, or undefined for no limit. Only Torque has days. */
function readTime(text: string): number | undefined {
  if (!/^\d{1,9}(:\d{1,9}){0,3}(\.\d+)?$/.test(text))
    throw badValue(text, 'a time to PBS', 'write HOURS:MINUTES:SECONDS')
  const [seconds = 0, minutes = 0, hours = 0, days = 0] = text.split(':').map(Number).reverse()
  return ((days * 24 + hours) * 60 + minutes) * 60 + Math.round(seconds) || undefined
}

/** Every prefix is a power of 1024, and a word has eight bytes. */
function readMiB(text: string): number {
  const [, number, prefix = '', unit = ''] = /^(\d{1,18}(?:\.\d+)?)([kmgtp]?)([bw]?)$/i.exec(text) ?? []
  if (!number) throw badValue(text, 'a size to PBS', 'write a number with kb, mb, gb or tb, as in 4gb')
  const bytes =
    Number(number) * 1024 ** (prefix ? 'kmgtp'.indexOf(prefix.toLowerCase()) + 1 : 0) * (/w/i.test(unit) ? 8 : 1)
  if (!prefix && bytes > 0 && bytes < 2 ** 20)
    throw new NotationError(`${text} is in bytes to PBS: add a unit, as in ${number}mb`)
  return Math.ceil(bytes / 2 ** 20)
}
