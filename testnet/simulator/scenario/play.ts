/** Plays a scenario on the production core. The scheduler learns speeds and task times only from results. */
import type { JobId } from '../../../protocols/ids.ts'
import { JobSpec } from '../../../protocols/job-spec.ts'
import type { Launch } from '../../../protocols/worker.ts'
import { DEFAULT_CASA } from '../../../src/casa/default-policy.ts'
import type { Write } from '../../../src/effects.ts'
import { defaultBags, MAPPINGS, type Mapping, paperBags } from '../../../src/objectives/mappings.ts'
import { DEFAULT_POLICY } from '../../../src/policy.ts'
import { Random } from '../../../src/random.ts'
import type { Settings } from '../../../src/settings.ts'
import { Disk } from '../disk.ts'
import type { SimulatedSite } from '../site.ts'
import { type Behaviour, World } from '../world.ts'
import { idealMakespanSeconds } from './ideal.ts'
import type { Scenario, ScenarioSite } from './schema.ts'
import { endOfWork } from './speed.ts'

const BAG = 'bag' as JobId
const MESSAGE_MS = [50]
/** Far beyond any makespan, for outside jobs that never end. */
const FOR_EVER_SECONDS = 1e9

export interface PlayOptions {
  policy: 'default' | 'paper'
  mapping: Mapping
  seed: number
}

export interface Played {
  /** From the submission until the home has the last result. Infinity if it never has. */
  makespanSeconds: number
  idealMakespanSeconds: number
  /** By index. */
  tasks: { on: string; startSeconds: number; endSeconds: number }[]
}

export function play(scenario: Scenario, options: PlayOptions): Played {
  if (MAPPINGS[options.mapping].objectives !== 'static') return playOnce(scenario, options, []).played
  // A static objective comes from a training run under Normal, on the sites as they are at the start.
  const sites = scenario.sites.map((site) => ({ ...site, speedChanges: [] }))
  const { learnt } = playOnce({ ...scenario, sites }, { ...options, mapping: 'normal', seed: -options.seed }, [])
  return playOnce(scenario, options, learnt).played
}

function playOnce(scenario: Scenario, options: PlayOptions, experience: Write[]): { played: Played; learnt: Write[] } {
  const { sites, job } = scenario
  const workSeconds = drawWork(job, new Random(options.seed))
  const meanWorkSeconds = workSeconds.reduce((sum, seconds) => sum + seconds) / job.tasks
  const played: Played = {
    makespanSeconds: Infinity,
    idealMakespanSeconds: idealMakespanSeconds(scenario, meanWorkSeconds),
    tasks: [],
  }
  const planOf = (site: SimulatedSite): ScenarioSite => sites[site.position] as ScenarioSite

  function behave(site: SimulatedSite, { env }: Launch): Behaviour {
    const startSeconds = world.nowMs / 1000
    const index = Number(env.PEERBATCH_TASK_INDEX)
    let endSeconds = Math.max(startSeconds, planOf(site).outside?.until ?? FOR_EVER_SECONDS)
    if (env.PEERBATCH_JOB_ID === BAG) {
      endSeconds = endOfWork(planOf(site), startSeconds, workSeconds[index] ?? 0)
      played.tasks[index] = { on: site.member.name, startSeconds, endSeconds }
    }
    return { runMs: (endSeconds - startSeconds) * 1000, outcome: { result: 'succeeded' } }
  }

  const learnt = new Map<number, Write>()
  const world: World = new World(
    options.seed,
    { behave, delaysMs: () => MESSAGE_MS, keepsBatches: true, transferMs: (to) => planOf(to).staging * 1000 },
    {
      onCommit(_site, writes): void {
        for (const write of writes) {
          if (write.kind === 'experience') learnt.set(write.record.kind, write)
          if (write.kind === 'progress' && write.record.id === BAG && write.record.endedMs !== undefined) {
            played.makespanSeconds = write.record.endedMs / 1000
          }
        }
      },
    },
  )
  const disk = new Disk()
  disk.commit(experience)
  const homeName = job.home ?? sites[0]?.name
  for (const plan of sites) {
    const { name, cpus } = plan
    const site = world.addSite({
      name,
      settings: settingsFor(options),
      machines: [{ cpus }],
      disk: name === homeName ? disk : undefined,
    })
    addOutsideJobs(site, plan)
  }
  world.connectAll()
  const home = world.sites.find(({ member }) => member.name === homeName) as SimulatedSite
  world.run(0)
  home.submit(BAG, bagSpec(scenario))
  world.run(FOR_EVER_SECONDS * 100, () => played.makespanSeconds < Infinity)
  return { played, learnt: [...learnt.values()] }
}

/** GridWay has no CASA, so under `paper` sites only say which slots are free, and never move work themselves. */
function settingsFor({ policy, mapping }: PlayOptions): Settings {
  const rules =
    policy === 'paper'
      ? { casa: { ...DEFAULT_CASA, informs: 'never' as const }, bags: paperBags(mapping) }
      : { bags: defaultBags(mapping) }
  return { ...DEFAULT_POLICY, ...rules, lostAfterMs: Infinity, rescheduleMs: 15_000, lending: { sites: 'all' } }
}

/** Normal around the task time, and never under a tenth of it. */
function drawWork({ tasks, taskTime, taskTimeDeviation }: Scenario['job'], random: Random): number[] {
  const normal = (): number =>
    Math.sqrt(-2 * Math.log(1 - random.fraction())) * Math.cos(2 * Math.PI * random.fraction())
  return Array.from({ length: tasks }, () => Math.max(taskTime / 10, taskTime + taskTimeDeviation * normal()))
}

/** Where staging takes time, each task has an input of its own. */
function bagSpec({ job, sites }: Scenario): JobSpec {
  const staged = sites.some(({ staging }) => staging > 0) ? job.tasks : 0
  const inputs = Array.from({ length: staged }, (_, index) => ({
    path: `in/${index}`,
    pattern: 'in/{index}',
    sha256: index.toString(16).padStart(64, '0'),
  }))
  return { ...JobSpec.parse({ command: ['task'], array: `0-${job.tasks - 1}` }), inputs }
}

/** They are the site's own users' jobs, and take its CPUs as those come free. */
function addOutsideJobs(site: SimulatedSite, { name, outside }: ScenarioSite): void {
  if (!outside) return
  const timeSeconds = (outside.until ?? FOR_EVER_SECONDS) - outside.from
  const spec = JobSpec.parse({ command: ['outside'], resources: { timeSeconds }, placement: { sites: [name] } })
  site.world.at(outside.from * 1000, () => {
    for (let cpu = 0; cpu < outside.cpus; cpu++) site.submit(`outside-${cpu}` as JobId, spec, 'outsider')
  })
}
