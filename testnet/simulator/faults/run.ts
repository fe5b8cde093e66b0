/** One fault run: users at work while things break, then a healed world that must finish everything and fall quiet. */

import type { Launch } from '../../../protocols/worker.ts'
import { Random } from '../../../src/model/random.ts'
import { hasEnded, isLive, jobState, type StoredJob, type TaskRecord } from '../../../src/model/records/home.ts'
import type { Behaviour } from '../environment.ts'
import { World } from '../world.ts'
import { Chaos, FaultyNetwork } from './chaos.ts'
import { addCheckpoints } from './checkpoint-promises.ts'
import { CloudChaos } from './cloud-chaos.ts'
import { CloudChecker } from './cloud-promises.ts'
import { addTerms } from './cloud-workload.ts'
import { insist } from './insist.ts'
import { type Checker, PROMISE } from './promises.ts'
import { addSteps, numberOfLaunch } from './workflow-workload.ts'
import { hashOf, mayRunAt, type PlannedJob, pick, planJob, planSite } from './workload.ts'

const STORM_MS = 90_000
/** Room for every task in a row on one CPU, and for hosts that were set aside to serve their probation. */
const RECOVERY_MS = 6 * 3_600_000
const SEEDS_PER_CLOUD = 3
const SEEDS_PER_MINIMUM = 5 * SEEDS_PER_CLOUD
const SEEDS_PER_WORKFLOW = 2
/** Of each seven seeds, two have some checkpointing jobs, and one has only those, at sites that run guests in slices. */
const CHECKPOINT_SEEDS = { cycle: 7, some: [1, 4], all: 6 }

/** Throws BrokenPromise. Returns how many times tasks ran. */
export function runFaults(seed: number): number {
  const random = new Random(-seed)
  const checker = new CloudChecker()
  const network = new FaultyNetwork(random)
  const isSliced = seed % CHECKPOINT_SEEDS.cycle === CHECKPOINT_SEEDS.all
  const hasCheckpoints = isSliced || CHECKPOINT_SEEDS.some.includes(seed % CHECKPOINT_SEEDS.cycle)
  let runs = 0
  const world: World = new World(
    seed,
    {
      behave: (site, launch) =>
        checker.checkpoints.resume(checker.launchedJob(launch), site, launch, behave(checker, launch, ++runs)),
      delaysMs: (from, to) => network.delaysMs(from, to),
      transferMs: (to, from) => network.transferMs(to, from),
      keepsBatches: false,
      workerDelayMs: () => random.below(pick(random, [2, 2, 50])),
    },
    checker,
  )
  for (let count = 2 + random.below(4); count > 0; count--) {
    const plan = planSite(random)
    const { lending } = plan.settings
    const maxTimeMs = isSliced ? pick(random, [undefined, 5_000, 15_000]) : undefined
    if (hasCheckpoints) plan.settings.lending = { ...lending, maxTimeMs, reclaimAfterMs: pick(random, [1_000, 10_000]) }
    world.addSite(plan)
  }
  world.connectAll()
  const chaos = new Chaos(world, network, checker.silences)
  for (const site of world.sites) checker.silences.resume(site)
  const minInstances = seed % SEEDS_PER_MINIMUM === 0 ? 1 + random.below(2) : 0
  const clouds = seed % SEEDS_PER_CLOUD === 0 ? new CloudChaos(world, random, minInstances) : undefined

  for (let number = 3 + random.below(10); number > 0; number--) {
    const job = planJob(random, number, world.sites)
    if (clouds) addTerms(random, job)
    if (hasCheckpoints) addCheckpoints(random, job, isSliced)
    if (seed % SEEDS_PER_WORKFLOW === 0) addSteps(random, job, [...checker.planned.values()])
    checker.planned.set(job.id, job)
    world.at(random.below(STORM_MS / 2), () => actAsUser(job, checker, random))
  }
  for (let count = random.below(30); count > 0; count--) world.at(random.below(STORM_MS), () => chaos.strike())
  if (random.fraction() < 0.15) world.at(random.below(STORM_MS), () => chaos.destroy(pick(random, world.sites)))
  clouds?.plan([...checker.planned.values()], STORM_MS)
  world.run(STORM_MS)

  chaos.heal()
  clouds?.heal()
  const living = world.sites.filter((site) => !chaos.gone.has(site))
  const jobs = (): PlannedJob[] => [...checker.accepted].filter(({ home }) => living.includes(home))
  world.run(2 * STORM_MS + (clouds?.patienceMs ?? 0))
  clouds?.dropMinimum()
  // These cannot end by themselves, so their users give up.
  for (const job of jobs()) {
    const waitsForEver = job.spec.whenUnreachable === 'wait' && chaos.gone.size > 0
    const hasPlace = checker.canRent(job) || living.some((site) => mayRunAt(job, site))
    if (waitsForEver || !hasPlace) job.home.dispatch({ type: 'cancel', job: job.id })
  }
  // A host keeps a vanished home's results for weeks, and so is never quiet.
  if (chaos.gone.size > 0) {
    const isDone = (): boolean => jobs().every(isOver) && world.sites.every((site) => checker.isSettled(site))
    world.run(RECOVERY_MS, everyFewSeconds(world, isDone))
  } else world.run(2 * RECOVERY_MS)

  for (const site of world.sites) checker.checkSettled(site, STORM_MS)
  for (const job of jobs()) checkEnded(job, checker)
  for (const site of chaos.gone.size > 0 ? [] : living) {
    const left = site.disk?.snapshot()
    const hasRecords = !left || left.placements.length + left.jobs.length + left.deletions.length > 0
    const isClean = site.isIdle && site.worker.heldCount === 0 && !hasRecords
    insist(isClean, PROMISE.ends, `${site.member.name} still has work to do`)
  }
  return runs
}

function behave(checker: Checker, launch: Launch, run: number): Behaviour {
  const job = checker.launchedJob(launch)
  const task = numberOfLaunch(job, launch)
  const { runMs, failures } = job.tasks[task] as PlannedJob['tasks'][number]
  const outputs = task % 2 === 0 ? [{ path: 'output', sha256: hashOf(`output ${run}`), sizeBytes: 1 }] : []
  const fails = checker.runsOf(job.id, task).length < failures
  return {
    runMs,
    outcome: fails ? { result: 'failed', reason: 'exit code 1', outputs } : { result: 'succeeded', outputs },
  }
}

/** Submits the job, and may cancel, retry or delete it: often just as its first task would start. */
function actAsUser(job: PlannedJob, checker: Checker, random: Random): void {
  const { id, home, spec } = job
  if (!home.isAwake) return
  home.submit(id, spec, job.user, job.deadlineInMs)
  const later = (odds: number, act: () => void): void => {
    if (random.fraction() >= odds) return
    home.world.after(random.below(pick(random, [200, 5_000, STORM_MS / 2])), () => {
      home.endTurn()
      if (home.isAwake) act()
    })
  }
  later(0.2, () => home.dispatch({ type: 'cancel', job: id }))
  later(0.5, () => {
    checker.retrying.add(id)
    home.retry(id)
    home.endTurn()
    checker.retrying.delete(id)
  })
  later(0.2, () => {
    const progress = home.disk?.job(id)?.progress
    if (progress?.endedMs === undefined) return
    home.dispatch({ type: 'delete', job: id, sites: progress.sites.map(({ name }) => name) })
    home.endTurn()
  })
}

function everyFewSeconds(world: World, condition: () => boolean): () => boolean {
  let nextMs = 0
  return () => {
    if (world.nowMs < nextMs) return false
    nextMs = world.nowMs + 10_000
    return condition()
  }
}

function isOver({ id, home }: PlannedJob): boolean {
  const stored = home.disk?.job(id)
  return stored?.progress.endedMs !== undefined && !tasksOf(stored).some(isLive)
}

function tasksOf({ tasks, stages = [] }: StoredJob): TaskRecord[] {
  return [...tasks, ...stages.flatMap((stage) => stage.tasks)]
}

function checkEnded(job: PlannedJob, checker: Checker): void {
  const { id, home, tasks, stages } = job
  const stored = home.disk?.job(id)
  insist(stored, PROMISE.neverLost, `${id} is not on its home's disk`)
  const { progress } = stored
  insist(hasEnded(jobState(progress)), PROMISE.ends, `${id} is ${jobState(progress)} (${progress.obstacle})`)
  const touched = tasksOf(stored)
  if (stages && !progress.cancelled) checker.checkContained(job)
  else
    insist(progress.cancelled || touched.length === tasks.length, PROMISE.neverLost, `${id} ended without some tasks`)
  for (const [state, count] of Object.entries(progress.counts)) {
    const untouched = state === 'cancelled' ? tasks.length - touched.length : 0
    const actual = untouched + touched.filter((task) => task.state === state).length
    insist(count === actual, PROMISE.oneResult, `${id} counts ${count} tasks as ${state}, and has ${actual}`)
  }
}
