/**
 * HTCondor, through condor_submit, condor_q, condor_status and condor_rm, on hosts that share the runner's folder.
 * Each job has an event log of its own, which tells why it ended without a search of the history.
 */
import { dirname } from 'node:path'
import { type Row, type Run, readTable } from './commands.ts'
import type { BatchJob, BatchQueue, ComputeHost, Ending, Inventory, ListedJob } from './queue.ts'
import { readEnd } from './shared-files.ts'

const STATUS = { idle: 1, completed: 4, held: 5 }
/** By a person, at submission, or while input is spooled: somebody means to release it. */
const DELIBERATE_HOLDS = [1, 15, 16]
const OUT_OF_RESOURCES = 34
const EVENT = { evicted: '004', exited: '005', removed: '009' }
const EVENT_LOG_BYTES = 64 * 1024

/** Expressions are evaluated by the command. The name comes last, as it can hold the separator. */
const JOB_COLUMNS = {
  id: 'strcat(ClusterId, ".", ProcId)',
  status: 'JobStatus',
  cpus: 'RequestCpus',
  memory: 'RequestMemory',
  gpus: 'RequestGpus',
  left: 'PeerbatchSeconds - (JobStatus == 2 ? time() - EnteredCurrentStatus : 0)',
  slot: 'RemoteHost',
  holdCode: 'HoldReasonCode',
  holdReason: 'HoldReason',
  name: 'JobBatchName',
}
const SLOT_COLUMNS = {
  // A job matches only a slot that shares its file system, and runs as nobody on one that does not share its accounts.
  files: 'FileSystemDomain',
  accounts: 'UidDomain',
  name: 'Machine',
  // A partitionable slot keeps its whole size in TotalSlot…, and its parts are left out.
  cpus: 'TotalSlotCpus',
  memory: 'TotalSlotMemory',
  gpus: 'TotalSlotGPUs',
  state: 'State',
}
type Slot = Row<typeof SLOT_COLUMNS>

type Domains = Pick<Slot, 'files' | 'accounts'>

export class HTCondor implements BatchQueue {
  readonly title = 'HTCondor'
  readonly terminates = 'script'
  readonly #run: Run
  #domains: Domains | undefined

  constructor(run: Run) {
    this.#run = run
  }

  async describe(): Promise<Inventory> {
    const slots = await this.#table(['condor_status', '-constraint', 'DynamicSlot =!= true'], SLOT_COLUMNS)
    if (slots.length === 0) throw new Error('the pool has no slots')
    const own = await this.#readDomains()
    const foreign = new Set(slots.filter((slot) => !shares(own, slot)))
    const leftOut = explainForeign(own, [...foreign])
    if (foreign.size === slots.length) throw new Error(`no slot can run this site's jobs: ${leftOut}`)
    const usable = slots.filter((slot) => !foreign.has(slot))
    const hosts = usable.map(({ name, cpus, memory, gpus, state }): ComputeHost => {
      const isUp = !['Owner', 'Drained'].includes(state)
      return { name, cpus: count(cpus), memoryMiB: count(memory), gpus: count(gpus), isUp }
    })
    return { hosts, maxNodes: 1, leftOut }
  }

  async submit(job: BatchJob): Promise<string> {
    const { name, script, log, cpus, memoryMiB, gpus, timeSeconds, account, options } = job
    const seconds = timeSeconds && Math.ceil(timeSeconds)
    const { accounts } = this.#domains ?? (await this.#readDomains())
    const lines = [
      'universe = vanilla',
      `batch_name = ${name}`,
      'executable = /bin/sh',
      `arguments = "'${script}'"`,
      `initialdir = ${dirname(script)}`,
      `output = ${log}`,
      `error = ${log}`,
      `log = ${log}.events`,
      'transfer_executable = false',
      'should_transfer_files = no',
      `requirements = TARGET.UidDomain == "${accounts}" || TARGET.UidDomain == "*"`,
      'notification = never',
      'job_max_vacate_time = 30',
      `request_cpus = ${cpus}`,
      memoryMiB > 0 && `request_memory = ${memoryMiB}`,
      gpus > 0 && `request_gpus = ${gpus}`,
      job.yields && 'priority = -100',
      account && `accounting_group = ${account}`,
      job.comment && `description = ${job.comment}`,
      seconds && `+PeerbatchSeconds = ${seconds}`,
      seconds && 'periodic_remove = JobStatus == 2 && time() - EnteredCurrentStatus > PeerbatchSeconds',
      'queue',
    ].filter((line) => typeof line === 'string')
    const answer = await this.#run(['condor_submit', '-terse', ...options, '-'], `${lines.join('\n')}\n`)
    return /^\d+\.\d+/m.exec(answer)?.[0] ?? ''
  }

  async list(name?: string): Promise<ListedJob[]> {
    const filter = name ? ['-constraint', `JobBatchName == "${name}"`] : []
    return (await this.#table(['condor_q', '-allusers', ...filter], JOB_COLUMNS)).map(readJob)
  }

  async cancel(ids: string[]): Promise<void> {
    await this.#run(['condor_rm', ...ids])
  }

  /** A removal evicts the job first. Otherwise the first end counts: an evicted job starts again, and exits at once. */
  async inquire({ log }: BatchJob): Promise<Ending | undefined> {
    const events = await readEnd(`${log}.events`, EVENT_LOG_BYTES)
    const ends = [...events.matchAll(/^(00[4579]|024) \(.*\n((?:\s.*\n)*)/gm)]
    const [, code, text = ''] = ends.find(([, code]) => code === EVENT.removed) ?? ends[0] ?? []
    if (code === undefined) return undefined
    if (code === EVENT.exited) return { cause: 'exit' }
    if (code === EVENT.evicted) return { cause: 'system', detail: 'evicted the job' }
    if (text.includes('PeerbatchSeconds')) return { cause: 'time' }
    const did = code === EVENT.removed ? 'removed the job' : "lost the job's compute host"
    return { cause: 'system', detail: `${did}: ${text.trim().split('\n')[0]}` }
  }

  async #readDomains(): Promise<Domains> {
    const answer = await this.#run(['condor_config_val', 'FILESYSTEM_DOMAIN', 'UID_DOMAIN'])
    const [files = '', accounts = ''] = answer.toLowerCase().split('\n')
    this.#domains = { files, accounts }
    return this.#domains
  }

  async #table<Columns extends object>(command: string[], columns: Columns): Promise<Row<Columns>[]> {
    return readTable(await this.#run([...command, '-af:t', ...Object.values(columns)]), '\t', columns)
  }
}

/** HTCondor compares names without regard to case. A slot whose UidDomain is a star takes every account as its own. */
function shares(own: Domains, { files, accounts }: Slot): boolean {
  return files.toLowerCase() === own.files && [own.accounts, '*'].includes(accounts.toLowerCase())
}

function explainForeign(own: Domains, slots: Slot[]): string | undefined {
  const { files, accounts, name: host } = slots[0] ?? {}
  if (!host) return undefined
  const theirs = `${host}${slots.length > 1 ? ` (one of ${slots.length} such slots)` : ''} has FILESYSTEM_DOMAIN ${files} and UID_DOMAIN ${accounts}`
  const fix =
    "give hosts that share this machine's folders and accounts the same two settings, or run `peerbatch worker` on them"
  return `${theirs}, and this machine has ${own.files} and ${own.accounts}: ${fix}`
}

/** What a job does not have is printed as "undefined". */
const count = (text: string): number => Math.floor(Number(text)) || 0

function readJob(row: Row<typeof JOB_COLUMNS>): ListedJob {
  const { id, status, cpus, memory, gpus, left, slot, holdCode, holdReason, name } = row
  return {
    id,
    name,
    ...readState(count(status), count(holdCode), holdReason),
    cpus: count(cpus),
    memoryMiB: count(memory),
    gpus: count(gpus),
    limitMs: left === 'undefined' ? undefined : Math.max(0, count(left)) * 1000,
    hosts: slot === 'undefined' ? [] : [slot.replace(/.*@/, '')],
    partitions: [],
  }
}

function readState(status: number, holdCode: number, why: string): Pick<ListedJob, 'state' | 'ending'> {
  if (status === STATUS.idle) return { state: 'waiting' }
  if (status === STATUS.completed) return { state: 'ended' }
  // A removed job is listed until its processes are gone.
  if (status !== STATUS.held) return { state: 'running' }
  if (DELIBERATE_HOLDS.includes(holdCode)) return { state: 'deferred' }
  if (holdCode === OUT_OF_RESOURCES && /memory/i.test(why)) return { state: 'stuck', ending: { cause: 'memory' } }
  return { state: 'stuck', ending: { cause: 'system', detail: `held the job: ${why}` } }
}
