/** Slurm, through sbatch, squeue, sinfo and scancel. squeue shows why a job ended for some minutes, so sacct is not needed. */
import { dirname } from 'node:path'
import { CommandError, type Row, type Run, readTable } from './commands.ts'
import type { BatchJob, BatchQueue, ComputeHost, Ending, Inventory, ListedJob } from './queue.ts'

const HOST_COLUMNS = {
  name: 'NodeList',
  partition: 'Partition',
  cpus: 'CPUs',
  memory: 'Memory',
  state: 'StateLong',
  timeLimit: 'Time',
  gres: 'Gres',
  availability: 'Available',
}
/** The name comes last, as it can hold the separator. */
const JOB_COLUMNS = {
  id: 'JobArrayID',
  state: 'State',
  reason: 'Reason',
  left: 'TimeLeft',
  tres: 'tres-alloc',
  perNode: 'tres-per-node',
  perJob: 'tres-per-job',
  minMemory: 'MinMemory',
  hosts: 'NodeList',
  partitions: 'Partition',
  name: 'Name',
}

const MIB_PER: Record<string, number> = { K: 2 ** -10, M: 1, G: 2 ** 10, T: 2 ** 20, P: 2 ** 30 }

const ENDINGS: Record<string, Ending> = {
  COMPLETED: { cause: 'exit' },
  FAILED: { cause: 'exit' },
  TIMEOUT: { cause: 'time' },
  OUT_OF_MEMORY: { cause: 'memory' },
  CANCELLED: { cause: 'system', detail: 'cancelled the job, and not at the request of peerbatch' },
  PREEMPTED: { cause: 'system', detail: 'preempted the job' },
  NODE_FAIL: { cause: 'system', detail: "lost the job's compute host" },
  BOOT_FAIL: { cause: 'system', detail: "could not boot the job's compute host" },
  DEADLINE: { cause: 'system', detail: 'could not run the job before its deadline' },
}

/**
 * Slurm accepts a job that can never run, and lets it wait for ever with one of these reasons.
 * PartitionConfig and PartitionNodeLimit are not among them, as an outage gives those too.
 */
const HOPELESS =
  /^(PartitionTimeLimit|BadConstraints|(Account|QOS)NotAllowed|QOSMin\w+|MaxMemPerLimit|DependencyNeverSatisfied|(QOS|Assoc)Max\w+Per(Job|Node)(Limit)?|launch.failed.*)$/
/** Slurm 23.11 and 24.05 show InvalidAccount on good jobs too, as any release may after an outage of its accounting. */
const SUSPECT = /^Invalid(Account|QOS)$/
const WAITS_FOR_ROOM = /^(None|Priority|Resources|Nodes.required.*)$/

export class Slurm implements BatchQueue {
  readonly title = 'Slurm'
  readonly terminates = 'all'
  readonly #run: Run
  readonly #partition: string | undefined

  constructor(run: Run, partition: string | undefined) {
    this.#run = run
    this.#partition = partition
  }

  async describe(): Promise<Inventory> {
    const all = await this.#table(['sinfo', '--all', '--Node'], HOST_COLUMNS)
    const names = [...new Set(all.map(({ partition }) => partition))]
    const chosen = names.find((name) => (this.#partition ? unstarred(name) === this.#partition : name.endsWith('*')))
    if (!chosen) {
      const missing = this.#partition ? `partition ${this.#partition}` : 'default partition'
      throw new Error(`there is no ${missing}: set the runner's partition to one of ${names.map(unstarred).join(', ')}`)
    }
    const rows = all.filter(({ partition }) => partition === chosen)
    return { partition: unstarred(chosen), hosts: rows.map(readHost), maxTimeSeconds: readSeconds(rows[0]?.timeLimit) }
  }

  async submit(job: BatchJob): Promise<string> {
    return /^\d+/m.exec(await this.#sbatch(job))?.[0] ?? ''
  }

  /** Slurm refuses a new job outright if its account or QOS is really invalid. */
  async recheck(job: BatchJob): Promise<Ending | undefined> {
    try {
      await this.#sbatch(job, '--test-only')
    } catch (error) {
      if (!(error instanceof CommandError)) throw error
      const [refusal] = /Invalid (account|qos).*/.exec(error.message) ?? []
      if (refusal) return neverStarts(refusal)
    }
    return undefined
  }

  #sbatch(job: BatchJob, ...flags: string[]): Promise<string> {
    const { name, script, log, nodes, cpus, memoryMiB, gpus, gpuType, timeSeconds, partition, account, options } = job
    const given = (pattern: RegExp): boolean => options.some((option) => pattern.test(option))
    const requests = [
      // A number of tasks alone lets Slurm spread them as it sees fit.
      (nodes > 1 || gpus > 0 || !given(/^--ntasks=/)) && `--nodes=${nodes}`,
      !given(/^--ntasks/) && '--ntasks-per-node=1',
      `--cpus-per-task=${cpus}`,
      memoryMiB > 0 && !given(/^--mem(=|-per-)/) && `--mem=${memoryMiB}M`,
      gpus > 0 && `--gres=gpu:${gpuType ? `${gpuType}:` : ''}${gpus}`,
      timeSeconds && `--time=${Math.ceil(timeSeconds / 60)}`,
      partition && `--partition=${partition}`,
      job.yields && '--nice=10000',
      account && `--account=${account}`,
      job.comment && `--comment=${job.comment}`,
    ].filter((word) => typeof word === 'string')
    const fixed = ['--parsable', '--no-requeue', `--job-name=${name}`, `--chdir=${dirname(script)}`, `--output=${log}`]
    return this.#run(['sbatch', ...requests, ...options, ...fixed, ...flags, script])
  }

  async list(name?: string): Promise<ListedJob[]> {
    const command = ['squeue', '--all', '--array', '--states=all', '--sort=-p,i', ...(name ? [`--name=${name}`] : [])]
    return (await this.#table(command, JOB_COLUMNS)).map(readJob)
  }

  async cancel(ids: string[]): Promise<void> {
    await this.#run(['scancel', ...ids])
  }

  async #table<Columns extends object>(command: string[], columns: Columns): Promise<Row<Columns>[]> {
    const format = Object.values(columns).map((field) => `${field}:|`)
    return readTable(await this.#run([...command, '--noheader', `--Format=${format.join()}`]), '|', columns)
  }
}

const unstarred = (partition: string): string => partition.replace(/\*$/, '')

function readHost({ name, cpus, memory, state, gres, availability }: Row<typeof HOST_COLUMNS>): ComputeHost {
  const cards = [...gres.matchAll(/(?:^|,)gpu:(?:([^:,(]+):)?(\d+)(?=$|[,(])/g)]
  return {
    name,
    cpus: Number(cpus),
    memoryMiB: Number(memory),
    gpus: cards.reduce((sum, [, , count]) => sum + Number(count), 0),
    gpuType: cards.length === 1 ? cards[0]?.[1] : undefined,
    // A star marks a host that does not respond. One that is powered down is woken for a job.
    isUp: availability === 'up' && /^(idle|mixed|allocated|completing|planned)[^*$]*$/.test(state),
  }
}

function readJob(row: Row<typeof JOB_COLUMNS>): ListedJob {
  const { id, state, reason, left, tres, perNode, perJob, minMemory, hosts, partitions, name } = row
  const amount = (kind: string): number => {
    const [, number = 0, unit = 'M'] = new RegExp(`(?:^|,)${kind}=([\\d.]+)([KMGTP])?`).exec(tres) ?? []
    return Math.round(Number(number) * (MIB_PER[unit] ?? 1))
  }
  const leftSeconds = readSeconds(left)
  return {
    id,
    name,
    ...readState(state, reason),
    cpus: amount('cpu'),
    // A job that asked for no memory is listed with all that its host has.
    memoryMiB: minMemory === '0' ? 0 : amount('mem'),
    // Without an accounting database, GPUs show only as they were asked for.
    gpus: amount('gres[/:]gpu') || gpusIn(perJob) || gpusIn(perNode) * amount('node'),
    limitMs: leftSeconds === undefined ? undefined : leftSeconds * 1000,
    hosts: expandHosts(hosts),
    partitions: partitions.split(','),
  }
}

/** As in `gres:gpu`, `gres:gpu:2` and `gres/gpu:a100=2`. */
function gpusIn(request: string): number {
  const match = /\bgpu\b[^,]*?(?:[:=](\d+))?(?:,|$)/.exec(request)
  return match ? Number(match[1] ?? 1) : 0
}

function readState(state: string, reason: string): Pick<ListedJob, 'state' | 'suspect' | 'ending'> {
  if (ENDINGS[state]) return { state: 'ended', ending: ENDINGS[state] }
  if (!/^(PENDING|REQUEUE|RESV_DEL_HOLD|SPECIAL_EXIT)/.test(state)) return { state: 'running' }
  if (SUSPECT.test(reason)) return { state: 'waiting', suspect: true }
  if (!HOPELESS.test(reason)) return { state: WAITS_FOR_ROOM.test(reason) ? 'waiting' : 'deferred' }
  return { state: 'stuck', ending: neverStarts(reason) }
}

const neverStarts = (reason: string): Ending => ({ cause: 'system', detail: `will never start the job: ${reason}` })

/** [[DAYS-]HOURS:]MINUTES:SECONDS. Undefined for words such as UNLIMITED. */
function readSeconds(text = ''): number | undefined {
  const match = /^(?:(?:(\d+)-)?(\d+):)?(\d+):(\d+)$/.exec(text)
  if (!match) return undefined
  const [, days = 0, hours = 0, minutes, seconds] = match
  return ((Number(days) * 24 + Number(hours)) * 60 + Number(minutes)) * 60 + Number(seconds)
}

/** `a[08-10,12],b` stands for a08, a09, a10, a12 and b. */
function expandHosts(list: string): string[] {
  return (list.match(/(?:[^,[]|\[[^\]]*\])+/g) ?? []).flatMap((pattern) => {
    const [, before, ranges, after] = /^([^[]*)\[([\d,-]+)\](.*)$/.exec(pattern) ?? []
    if (!ranges) return pattern
    return ranges.split(',').flatMap((range) => {
      const [from = '', to = from] = range.split('-')
      const numbers = Array.from({ length: Number(to) - Number(from) + 1 }, (_, step) => Number(from) + step)
      return numbers.flatMap((number) => expandHosts(`${before}${String(number).padStart(from.length, '0')}${after}`))
    })
  })
}
