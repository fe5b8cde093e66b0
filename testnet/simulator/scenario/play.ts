/** Plays a scenario on the production core. The scheduler learns speeds and task times only from results. */

import { type JobId, jobOf } from '../../../protocols/ids.ts'
import type { Launch } from '../../../protocols/worker.ts'
import type { Write } from '../../../src/model/effects.ts'
import { Random } from '../../../src/model/random.ts'
import { describe } from '../../../src/model/records/history.ts'
import { MAPPINGS } from '../../../src/policy/objectives/mappings.ts'
import { SimulatedCloud } from '../cloud.ts'
import { HEALTHY_NETWORK } from '../defaults.ts'
import { Disk } from '../disk.ts'
import type { Behaviour } from '../environment.ts'
import type { SimulatedSite } from '../site.ts'
import type { SimulatedWorker } from '../worker.ts'
import { World } from '../world.ts'
import { checkpointAt, partDoneBefore } from './checkpoints.ts'
import { idealMakespanSeconds } from './ideal.ts'
import { sizesOf, specOf } from './jobs.ts'
import { FOR_EVER_SECONDS, machinesOf, Outsiders } from './outside.ts'
import type { Scenario, ScenarioJob, ScenarioSite } from './schema.ts'
import { catalogOf, type PlayOptions, settingsFor } from './set-up.ts'
import { endOfWork } from './speed.ts'

const CALL_MS = 200
/** A scenario in which no task has ended for this long never will. */
const STUCK_MS = 30 * 86_400_000

export interface Played {
  /** From the start until the home has the last result. Infinity if it never has. */
  makespanSeconds: number
  /** Only for one job of 1-CPU tasks that all succeed, with no cloud. */
  idealMakespanSeconds: number | null
  /** Whether every job succeeded by its deadline. */
  deadlineMet: boolean
  /** Those that reached their time limit, or lost too many instances. */
  failedTasks: number
  /** By the provider's own bill. */
  costUsd: number
  instances: { type: string; launchedSeconds: number; endedSeconds: number }[]
  /** What the jobs used of each site's own machines, with attempts that came to nothing. */
  cpuSeconds: Record<string, number>
  /** As `peerbatch explain` tells it. */
  events: { atSeconds: number; type: string; text: string }[]
  /** By job, then stage, then index. `on` is a site's name, or a position in `instances`. One that never ran is a hole. */
  tasks: { on: string | number; startSeconds: number; endSeconds: number }[]
}

export function play(scenario: Scenario, options: PlayOptions): Played {
  if (MAPPINGS[options.mapping].objectives !== 'static') return new Play(scenario, options, []).run()
  // A static objective comes from a training run under Normal, on the sites as they are at the start.
  const sites = scenario.sites.map((site) => ({ ...site, speedChanges: [] }))
  const training = new Play({ ...scenario, sites }, { ...options, mapping: 'normal', seed: -options.seed }, [])
  training.run()
  return new Play(scenario, options, [...training.learnt.values()]).run()
}

interface Bag {
  plan: ScenarioJob
  /** Its first task's position among all tasks. */
  offset: number
  sizes: number[] | undefined
  deadlineSeconds: number
  endedSeconds?: number
}

class Play {
  readonly learnt = new Map<number, Write>()
  readonly #scenario: Scenario
  readonly #world: World
  readonly #cloud: SimulatedCloud | undefined
  readonly #bags = new Map<string, Bag>()
  /** How far each task is from its mean, in standard deviations, wherever it runs. */
  readonly #luck: number[] = []
  readonly #tasks: Played['tasks'] = []
  readonly #cpuSeconds: Played['cpuSeconds'] = {}
  readonly #events: Played['events'] = []
  readonly #outsiders: Outsiders[]
  #unfinished: number
  #failedTasks = 0
  /** The last time at which something is known to happen. */
  #progressMs: number

  constructor(scenario: Scenario, options: PlayOptions, experience: Write[]) {
    const { sites, cloud, jobs } = scenario
    const random = new Random(options.seed)
    const normal = (): number =>
      Math.sqrt(-2 * Math.log(1 - random.fraction())) * Math.cos(2 * Math.PI * random.fraction())
    this.#scenario = scenario
    this.#unfinished = jobs.length
    this.#progressMs = 1000 * lastPlannedSeconds(scenario)
    this.#world = new World(
      options.seed,
      {
        behave: (site, launch, worker) => this.#behave(site, launch, worker),
        ...HEALTHY_NETWORK,
        transferMs: (to) => (sites[to.position]?.staging ?? 0) * 1000,
      },
      {
        onCommit: (_site, writes) => this.#onCommit(writes),
        onEnd: (site, { env }, { ranMs = 0 }, worker) => {
          const { name } = site.member
          const cpus = worker.onLease ? 0 : (this.#bagOf(env)?.plan.cpus ?? 0)
          this.#cpuSeconds[name] = (this.#cpuSeconds[name] ?? 0) + (cpus * ranMs) / 1000
          this.#outsiders[site.position]?.onFree(worker)
        },
      },
    )
    const disk = new Disk()
    disk.commit(experience)
    this.#outsiders = sites.map((plan, at) => {
      const settings = settingsFor(options, at === 0 ? cloud : undefined)
      const site = { name: plan.name, settings, machines: machinesOf(plan), disk: at === 0 ? disk : undefined }
      return new Outsiders(this.#world.addSite(site), plan)
    })
    const home = this.#world.sites[0] as SimulatedSite
    // The disk was only to boot from.
    home.disk = undefined
    const bootMs = (): number =>
      1000 * (cloud ? Math.max(cloud.boot / 10, cloud.boot + cloud.bootDeviation * normal()) : 0)
    this.#cloud =
      cloud &&
      new SimulatedCloud(home, catalogOf(cloud), {
        bootMs,
        callMs: () => CALL_MS,
        lagMs: () => 0,
        refusal: () => undefined,
        spotLifeMs: () => (cloud.spotLife ? -1000 * cloud.spotLife * Math.log(1 - random.fraction()) : Infinity),
      })
    this.#world.connectAll()
    this.#world.run(0)

    for (const [at, plan] of jobs.entries()) {
      const id = `bag-${at}` as JobId
      const deadlineSeconds = plan.at + (plan.deadline ?? Infinity)
      const bag: Bag = { plan, offset: this.#luck.length, sizes: sizesOf(plan, random), deadlineSeconds }
      this.#bags.set(id, bag)
      for (let task = 0; task < plan.tasks * plan.stages; task++) this.#luck.push(normal())
      this.#world.at(plan.at * 1000, () =>
        home.submit(id, specOf(plan, at, sites, bag.sizes), 'owner', plan.deadline && plan.deadline * 1000),
      )
      for (const { at: atSeconds, deadline, ...terms } of plan.updates) {
        this.#world.at(atSeconds * 1000, () => {
          if (bag.endedSeconds === undefined) bag.deadlineSeconds = deadline ?? bag.deadlineSeconds
          home.dispatch({ type: 'update', job: id, deadlineMs: deadline && deadline * 1000, ...terms })
        })
      }
    }
    for (const { at, instances } of cloud?.losses ?? []) this.#world.at(at * 1000, () => this.#lose(instances))
  }

  run(): Played {
    const world = this.#world
    const { sites, jobs } = this.#scenario
    const isStuck = (): boolean => world.nowMs > this.#progressMs + STUCK_MS
    world.run(Infinity, () => this.#unfinished === 0 || isStuck())
    const instances = this.#cloud?.instances ?? []
    world.run(Infinity, () => instances.every(({ endedMs }) => endedMs !== undefined) || isStuck())

    const bags = [...this.#bags.values()]
    const failedTasks = this.#failedTasks
    const isOnTime = ({ deadlineSeconds, endedSeconds = Infinity }: Bag): boolean => endedSeconds <= deadlineSeconds
    const [only] = jobs.length === 1 && !this.#cloud && failedTasks === 0 ? jobs.filter(isPlainBag) : []
    const meanSeconds = only ? this.#luck.reduce((sum, luck) => sum + drawn(only, luck), 0) / only.tasks : 0
    return {
      makespanSeconds: Math.max(...bags.map(({ endedSeconds = Infinity }) => endedSeconds)),
      idealMakespanSeconds: only ? idealMakespanSeconds(sites, only.tasks, meanSeconds) : null,
      deadlineMet: failedTasks === 0 && bags.every(isOnTime),
      failedTasks,
      costUsd: this.#cloud?.billUsd ?? 0,
      instances: instances.map(({ request, launchedMs, endedMs = world.nowMs }) => ({
        type: request.type,
        launchedSeconds: launchedMs / 1000,
        endedSeconds: endedMs / 1000,
      })),
      cpuSeconds: this.#cpuSeconds,
      events: this.#events,
      tasks: this.#tasks,
    }
  }

  #lose(count: number): void {
    const alive = this.#cloud?.instances.filter(({ endedMs }) => endedMs === undefined) ?? []
    for (const instance of alive.slice(0, count)) this.#cloud?.end(instance)
  }

  #bagOf(env: Launch['env']): Bag | undefined {
    return this.#bags.get(jobOf((env.PEERBATCH_JOB_ID ?? '') as JobId))
  }

  #behave(site: SimulatedSite, launch: Launch, worker: SimulatedWorker): Behaviour {
    const { env, timeSeconds = Infinity } = launch
    const startSeconds = this.#world.nowMs / 1000
    const plan = this.#scenario.sites[site.position] as ScenarioSite
    const bag = this.#bagOf(env)
    if (!bag) return { runMs: 1000 * (plan.outside?.until ?? FOR_EVER_SECONDS), outcome: { result: 'succeeded' } }

    const index = Number(env.PEERBATCH_TASK_INDEX)
    const position = bag.offset + (Number(env.PEERBATCH_ROUND ?? 1) - 1) * bag.plan.tasks + index
    const done = partDoneBefore(launch)
    const size = (1 - done) * (bag.sizes?.[index] ?? 1)
    const luck = this.#luck[position] ?? 0
    const instance = this.#cloud?.instances.findIndex(({ request }) => request.key === worker.id) ?? -1
    const type = this.#scenario.cloud?.types.find(({ name }) => name === this.#cloud?.instances[instance]?.request.type)
    const { taskTime, taskTimeDeviation = 0, speed = 1 } = type ?? {}
    const rentedSeconds = taskTime ? drawn({ taskTime, taskTimeDeviation }, luck) : drawn(bag.plan, luck) / speed
    const doneSeconds = type
      ? startSeconds + size * rentedSeconds
      : endOfWork(plan, startSeconds, size * drawn(bag.plan, luck))
    const endSeconds = Math.min(doneSeconds, startSeconds + timeSeconds)
    this.#tasks[position] = { on: type ? instance : plan.name, startSeconds, endSeconds }
    this.#progressMs = Math.max(this.#progressMs, 1000 * endSeconds)
    const runMs = (doneSeconds - startSeconds) * 1000
    return {
      runMs,
      outcome: { result: 'succeeded' },
      saved: (ranMs) => checkpointAt(done + ((1 - done) * ranMs) / runMs),
    }
  }

  #onCommit(writes: Iterable<Write>): void {
    for (const write of writes) {
      if (write.kind === 'experience') this.learnt.set(write.record.kind, write)
      if (write.kind === 'history' && this.#bags.has(jobOf(write.record.job))) {
        const { atMs, stage, happening } = write.record
        this.#events.push({
          atSeconds: atMs / 1000,
          type: happening.type,
          text: describe(happening, stage),
        })
      }
      if (write.kind !== 'progress' || write.record.endedMs === undefined) continue
      const bag = this.#bags.get(write.record.id)
      if (!bag || bag.endedSeconds !== undefined) continue
      bag.endedSeconds = this.#world.nowMs / 1000
      this.#failedTasks += write.record.counts.failed
      this.#unfinished--
    }
  }
}

/** Of the submissions, updates and departures of outside jobs, any of which may get a scenario moving again. */
function lastPlannedSeconds({ sites, jobs }: Scenario): number {
  const jobsSeconds = jobs.map(({ at, updates }) => Math.max(at, ...updates.map((update) => update.at)))
  return Math.max(...jobsSeconds, ...sites.map(({ outside }) => outside?.until ?? 0))
}

function isPlainBag({ cpus, at, stages, siteCaps, updates }: ScenarioJob): boolean {
  return cpus === 1 && at === 0 && stages === 1 && !siteCaps && updates.length === 0
}

/** Normal around the task time, and never under a tenth of it. */
function drawn(
  { taskTime, taskTimeDeviation }: Pick<ScenarioJob, 'taskTime' | 'taskTimeDeviation'>,
  luck: number,
): number {
  return Math.max(taskTime / 10, taskTime + taskTimeDeviation * luck)
}
