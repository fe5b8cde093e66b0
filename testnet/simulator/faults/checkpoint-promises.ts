/**
 * The checkpoints of one fault run, and what is promised of them. Each is two files that say which run saved them, and
 * how far the task had got, so a mixture of two saves shows.
 */
import type { TreeEntry } from '../../../protocols/files.ts'
import type { Assign } from '../../../protocols/peer.ts'
import type { Launch } from '../../../protocols/worker.ts'
import { getOrAdd } from '../../../src/model/collections/multimap.ts'
import type { Random } from '../../../src/model/random.ts'
import type { TaskRecord } from '../../../src/model/records/home.ts'
import type { Behaviour } from '../environment.ts'
import type { SimulatedSite } from '../site.ts'
import { insist } from './insist.ts'
import { numberOf, numberOfLaunch } from './workflow-workload.ts'
import { hashOf, type PlannedJob, pick } from './workload.ts'

export const CHECKPOINT_PROMISE = {
  whole: 'a task resumes only from a whole checkpoint of its own',
  latest: 'a task is given the latest checkpoint that its home has',
  forward: "a checkpoint never replaces a later one, or a newer attempt's",
} as const

const PATHS = ['weights', 'step']
/** How often a program is caught in mid-write, so that its worker takes no checkpoint. */
const ODDS_OF_WRITING = 0.2

/** Where a site cuts its guests' time short, only checkpointing jobs could end, so `isForAll`. */
export function addCheckpoints(random: Random, { spec, tasks }: PlannedJob, isForAll: boolean): void {
  if (!isForAll && random.fraction() < 0.4) return
  const isLong = tasks.some(({ runMs }) => runMs > 60_000)
  spec.checkpoint = { paths: PATHS, every: isLong ? '30s' : pick(random, ['1s', '3s', '10m']) }
  spec.grace = pick(random, [undefined, '1s'])
}

interface Save {
  /** The job, and the task's number in it. */
  task: string
  /** Where its attempt's first assignment stands among all that were made. */
  assignment: number
  doneMs: number
}

const keyOf = (tree: TreeEntry[] = []): string => tree.map(({ path, sha256 }) => `${path} ${sha256}`).join()

export class CheckpointChecker {
  readonly #saves = new Map<string, Save>()
  /** By task: what its home has on disk, and the files of that. */
  readonly #stored = new Map<string, TreeEntry[] | undefined>()
  /** By home, host, placement and task. */
  readonly #assignments = new Map<string, number>()

  /** The task goes on from its checkpoint, and saves as it goes. */
  resume(job: PlannedJob, site: SimulatedSite, launch: Launch, whole: Behaviour): Behaviour {
    if (!launch.checkpoint) return whole
    const task = `${job.id} ${numberOfLaunch(job, launch)}`
    const { restored } = launch.checkpoint
    const from = restored > 0 ? this.#saves.get(keyOf(launch.inputs.slice(-restored))) : { task, doneMs: 0 }
    insist(from?.task === task, CHECKPOINT_PROMISE.whole, `task ${task} started at ${site.member.name} from another`)
    const placement = site.disk?.attempt(launch.attempt)?.placement
    const assignment = this.#assignments.get(`${job.home.position} ${site.position} ${placement} ${task}`) ?? -1
    const saved = (ranMs: number): TreeEntry[] | undefined => {
      if (site.world.random.fraction() < ODDS_OF_WRITING) return undefined
      const tree = PATHS.map((path) => ({ path, sha256: hashOf(`${path} ${this.#saves.size}`), sizeBytes: 1 }))
      this.#saves.set(keyOf(tree), { task, assignment, doneMs: from.doneMs + ranMs })
      return tree
    }
    return { ...whole, runMs: Math.max(1, whole.runMs - from.doneMs), saved }
  }

  /** For each assignment that a home makes. Those to its own host are never sent, so its commit tells of them. */
  onAssigned(
    job: PlannedJob,
    host: SimulatedSite,
    { job: id, placement, tasks }: Pick<Assign, 'job' | 'placement' | 'tasks'>,
  ): void {
    for (const { task: position, inputs = [], resumes } of job.spec.checkpoint ? tasks : []) {
      const task = `${job.id} ${numberOf(job, id, position)}`
      getOrAdd(
        this.#assignments,
        `${job.home.position} ${host.position} ${placement} ${task}`,
        () => this.#assignments.size,
      )
      const given = keyOf(resumes && inputs.slice(-resumes.entries))
      insist(given === keyOf(this.#stored.get(task)), CHECKPOINT_PROMISE.latest, `task ${task} was assigned another`)
    }
  }

  /** As its home commits it. The home then deletes the files that it has superseded. */
  onTask(job: PlannedJob, { job: id, task: position, state, checkpoint }: TaskRecord): void {
    const task = `${job.id} ${numberOf(job, id, position)}`
    const before = this.#stored.get(task)
    if (keyOf(before) === keyOf(checkpoint?.tree)) return
    this.#stored.set(task, checkpoint?.tree)
    if (state === 'succeeded') return
    const [earlier, save] = [before, checkpoint?.tree].map((tree) => this.#saves.get(keyOf(tree)))
    const isHere = checkpoint?.tree.every(({ sha256 }) => job.home.files.has(sha256))
    insist(
      save?.task === task && isHere,
      CHECKPOINT_PROMISE.whole,
      `task ${task} has one that is not whole at its home`,
    )
    const isLater = !earlier || (save.assignment - earlier.assignment || save.doneMs - earlier.doneMs) >= 0
    insist(isLater, CHECKPOINT_PROMISE.forward, `task ${task} went back to an earlier one`)
    for (const { sha256 } of before ?? []) job.home.files.delete(sha256)
  }
}
