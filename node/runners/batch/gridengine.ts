/** Grid Engine, through qsub, qstat, qhost, qconf and qdel. An ended job leaves the listing at once; qacct may know why. */
import { dirname } from 'node:path'
import { XMLParser } from 'fast-xml-parser'
import { GRID_ENGINE_GPUS, GRID_ENGINE_MEMORY } from '../../../protocols/batch-script.ts'
import type { BatchRunnerConfig } from '../../../protocols/runners.ts'
import { CommandError, type Run } from './commands.ts'
import type { BatchJob, BatchQueue, ComputeHost, Ending, Inventory, ListedJob } from './queue.ts'

type Config = Extract<BatchRunnerConfig, { kind: 'gridengine' }>

interface Named {
  name: string
  '#text'?: string
}

interface XmlHost {
  name: string
  hostvalue?: Named[]
  queue?: { name: string; queuevalue?: Named[] }[]
}

interface XmlJob {
  JB_job_number: string
  JB_name: string
  full_job_name?: string
  state: string
  JAT_start_time?: string
  queue_name?: string
  slots: string
  tasks?: string
  hard_request?: Named[]
  hard_req_queue?: string[]
}

const LISTS = ['host', 'hostvalue', 'queue', 'queuevalue', 'job_list', 'hard_request', 'hard_req_queue']
const XML = new XMLParser({
  ignoreAttributes: (attribute) => attribute !== 'name',
  attributeNamePrefix: '',
  parseTagValue: false,
  isArray: (tag) => LISTS.includes(tag),
})

/** qacct's `failed` for a job that went past its limit of time or memory. */
const LIMIT_ENFORCED = '37'
/** At most this many of a waiting array's tasks are listed. */
const MAX_TASKS = 10_000

export class GridEngine implements BatchQueue {
  readonly title = 'Grid Engine'
  readonly terminates = 'nobody'
  readonly #run: Run
  readonly #config: Config
  /** The parallel environments that keep a job's slots on one host. */
  #environments: string[] = []
  /** Which of them serves a request, as found since the last inventory. */
  readonly #serving = new Map<string, string[]>()

  constructor(run: Run, config: Config) {
    this.#run = run
    this.#config = config
  }

  async describe(): Promise<Inventory> {
    const { partition, gpus = 0 } = this.#config
    const all: XmlHost[] = XML.parse(await this.#run(['qhost', '-xml', '-q'])).qhost.host ?? []
    const hosts = all.flatMap((host) => readHost(host, partition, gpus))
    if (hosts.length === 0) throw new Error(`no host has ${partition ? `the queue ${partition}` : 'a batch queue'}`)
    const limit = partition && /^h_rt\s+([\d:]+)$/m.exec(await this.#run(['qconf', '-sq', partition]))?.[1]
    this.#serving.clear()
    const maxCpus = (await this.#parallelEnvironments()).length > 0 ? undefined : 1
    return { partition, hosts, maxCpus, maxNodes: 1, maxTimeSeconds: readSeconds(limit) }
  }

  async submit(job: BatchJob): Promise<string> {
    const { name, script, log, cpus, memoryMiB, gpus, timeSeconds, partition, account, options } = job
    const { memoryResource, gpuResource } = this.#config
    // A script that asks for mem_free must not get h_vmem as well, which would bound its address space.
    const asks = (resource: RegExp): boolean =>
      options.some(
        (word, at) => options[at - 1] === '-l' && options[at - 2] !== '-soft' && resource.test(word.replace(/=.*/, '')),
      )
    const requests = [
      memoryMiB > 0 && !asks(GRID_ENGINE_MEMORY) && ['-l', `${memoryResource}=${Math.ceil(memoryMiB / cpus)}M`],
      gpus > 0 && !asks(GRID_ENGINE_GPUS) && ['-l', `${gpuResource}=${gpus}`],
      timeSeconds && ['-l', `h_rt=${Math.ceil(timeSeconds)}`],
      // Queues add up, where other options replace each other.
      partition && !options.includes('-q') && ['-q', partition],
      job.yields && ['-p', '-100'],
      account && ['-P', account],
      job.comment && ['-ac', `comment=${job.comment}`],
    ].flatMap((words) => words || [])
    const asScript = ['-b', 'n', '-S', '/bin/sh', '-wd', dirname(script)]
    const fixed = ['-terse', '-N', name, '-r', 'n', ...asScript, '-j', 'y', '-o', log]
    // This refuses a job that no queue could ever run, but also any that asks for a measured value, such as mem_free.
    const verified = /^[hs]_/.test(memoryResource) && !options.includes('-l') ? ['-w', 'e'] : []
    const request = [...requests, ...options]
    const slots = cpus > 1 ? await this.#slotsFor(cpus, request) : []
    const answer = await this.#run(['qsub', ...verified, ...slots, ...request, ...fixed, script])
    return /^\d+/m.exec(answer)?.[0] ?? ''
  }

  async list(name?: string): Promise<ListedJob[]> {
    const listing = XML.parse(await this.#run(['qstat', '-xml', '-r', '-u', '*'])).job_info
    if (listing?.queue_info === undefined) throw new Error('qstat gave no listing')
    const rows: XmlJob[] = [...(listing.queue_info.job_list ?? []), ...(listing.job_info?.job_list ?? [])]
    const jobs = rows.flatMap((row) => readJobs(row, this.#config))
    return name ? jobs.filter((job) => job.name === name) : jobs
  }

  async cancel(ids: string[]): Promise<void> {
    await this.#run(['qdel', ...ids])
  }

  async inquire({ name, timeSeconds, memoryMiB }: BatchJob): Promise<Ending | undefined> {
    const error = /^error reason.*\]: (.*)/m.exec(await this.#run(['qstat', '-j', name]).catch(() => ''))?.[1]
    if (error) return { cause: 'system', detail: `could not start the job: ${error}` }
    const record = await this.#run(['qacct', '-d', '1', '-j', name]).catch(() => this.#run(['qacct', '-j', name]))
    const [, code, text] = /^failed\s+(\d+)[ :]*(.*)/m.exec(record) ?? []
    if (code === undefined) return undefined
    if (code === '0') return { cause: 'exit' }
    const ranSeconds = Number(/^ru_wallclock\s+(\d+)/m.exec(record)?.[1])
    if (timeSeconds && ranSeconds >= timeSeconds - 1) return { cause: 'time' }
    if (code === LIMIT_ENFORCED && timeSeconds && memoryMiB > 0) return { cause: 'memory' }
    return { cause: 'system', detail: `ended the job: ${text?.trim()} (failed ${code})` }
  }

  /**
   * The words that ask for several CPUs. An environment may not be open to this account, queue or size, and the job
   * would then wait for ever. `qsub -w v` tells, but it also refuses a request for any measured value. So measured
   * memory is left out of the trial, and if no environment passes then, so are all other resources.
   */
  async #slotsFor(cpus: number, request: string[]): Promise<string[]> {
    const key = JSON.stringify([cpus, request])
    const known = this.#serving.get(key)
    if (known) return known
    const choices = request.includes('-pe')
      ? [[]]
      : (await this.#parallelEnvironments()).map((name) => ['-pe', name, String(cpus)])
    let refusal = 'there is none with the rule $pe_slots'
    for (const trial of [without(isMeasuredMemory, request), without(() => true, request)]) {
      for (const slots of choices) {
        try {
          await this.#run(['qsub', ...slots, ...trial, '-w', 'v', '-b', 'y', 'true'])
          this.#serving.set(key, slots)
          return slots
        } catch (error) {
          if (!(error instanceof CommandError) || error.isTransient) throw error
          refusal = error.message
        }
      }
    }
    throw new CommandError(`${cpus} CPUs need a parallel environment that can serve them: ${refusal}`, false)
  }

  async #parallelEnvironments(): Promise<string[]> {
    if (this.#config.parallelEnvironment) return [this.#config.parallelEnvironment]
    if (this.#environments.length > 0) return this.#environments
    // qconf fails when there is none.
    const names = await this.#run(['qconf', '-spl']).catch((error) => (error.isTransient ? Promise.reject(error) : ''))
    const found: string[] = []
    for (const name of names.match(/\S+/g) ?? []) {
      if (/^allocation_rule\s+\$pe_slots/m.test(await this.#run(['qconf', '-sp', name]))) found.push(name)
    }
    this.#environments = found
    return found
  }
}

const isMeasuredMemory = (resource: string): boolean => GRID_ENGINE_MEMORY.test(resource) && !/^[hs]_/.test(resource)

/** qsub's words, without the `-l` requests for these resources. */
function without(isDropped: (resource: string) => boolean, words: string[]): string[] {
  const startsOne = (at: number): boolean => words[at] === '-l' && isDropped(words[at + 1]?.replace(/=.*/, '') ?? '')
  return words.filter((_, at) => !startsOne(at) && !startsOne(at - 1))
}

const lookUp = (values: Named[] | undefined, name: string): string =>
  values?.find((value) => value.name === name)?.['#text'] ?? ''

const shortName = (host: string): string => host.replace(/\..*/, '')

function readHost(
  { name, hostvalue, queue = [] }: XmlHost,
  partition: string | undefined,
  gpus: number,
): ComputeHost[] {
  const queues = queue
    .filter(({ name, queuevalue }) =>
      partition ? name === partition : lookUp(queuevalue, 'qtype_string').includes('B'),
    )
    // The queues of one host usually share its cores, so their slots do not add up.
    .map(({ queuevalue }) => ({
      slots: Number(lookUp(queuevalue, 'slots')),
      state: lookUp(queuevalue, 'state_string'),
    }))
  if (queues.length === 0) return []
  const cpus = Math.max(...queues.map(({ slots }) => slots))
  // An alarm for high load passes when jobs end.
  const isUp = queues.some(({ state }) => /^a?$/.test(state))
  return [{ name: shortName(name), cpus, memoryMiB: readMiB(lookUp(hostvalue, 'mem_total')), gpus, isUp }]
}

function readJobs(row: XmlJob, { memoryResource, gpuResource }: Config): ListedJob[] {
  const { JB_job_number: id, hard_request: requests, JAT_start_time: start, tasks = '' } = row
  const cpus = Number(row.slots)
  const host = row.queue_name?.split('@')[1]
  const limitSeconds = readSeconds(lookUp(requests, 'h_rt'))
  const ranMs = start ? Date.now() - Date.parse(start) : 0
  const job: ListedJob = {
    id,
    name: row.full_job_name ?? row.JB_name,
    state: row.state.includes('E') ? 'stuck' : host ? 'running' : row.state.includes('h') ? 'deferred' : 'waiting',
    cpus,
    memoryMiB: cpus * readMiB(lookUp(requests, memoryResource)),
    gpus: Number.parseInt(lookUp(requests, gpuResource), 10) || 0,
    limitMs: limitSeconds && Math.max(0, limitSeconds * 1000 - ranMs),
    hosts: host ? [shortName(host)] : [],
    partitions: (row.hard_req_queue ?? []).map((queue) => queue.replace(/@.*/, '')),
  }
  const count = tasks.split(',').reduce((sum, range) => {
    const [from = 0, to = from, step = 1] = range.split(/[-:]/).map(Number)
    return sum + Math.floor((to - from) / step) + 1
  }, 0)
  return Array(Math.min(count, MAX_TASKS)).fill(job)
}

/** Seconds, or HOURS:MINUTES:SECONDS. */
function readSeconds(text = ''): number | undefined {
  return text.split(':').reduce((sum, part) => sum * 60 + Number(part), 0) || undefined
}

/** A capital counts in powers of 1024, and a small letter in powers of 1000. */
function readMiB(text: string): number {
  const [, number = 0, unit = ''] = /^([\d.]+)([kmgt]?)$/i.exec(text) ?? []
  const power = unit ? 'kmgt'.indexOf(unit.toLowerCase()) + 1 : 0
  return Math.floor((Number(number) * (/[A-Z]/.test(unit) ? 1024 : 1000) ** power) / 2 ** 20)
}
