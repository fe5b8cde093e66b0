/** A federation of any size with the same load for each site, on links that are kept as real nodes keep them. */
import type { JobId } from '../../protocols/ids.ts'
import { JobSpec, type JobSpecInput } from '../../protocols/job-spec.ts'
import { mean } from '../statistics.ts'
import { DEFAULT_SETTINGS, HEALTHY_NETWORK } from './defaults.ts'
import { SimulatedOverlay } from './overlay.ts'
import type { SimulatedSite, SiteOptions } from './site.ts'
import { type Physics, World } from './world.ts'

const MINUTE = 60_000
const PHYSICS: Physics = {
  behave: (_site, { command }) => ({ runMs: Number(command?.[1]), outcome: { result: 'succeeded' } }),
  ...HEALTHY_NETWORK,
}
const CPUS = 8
const WIDTHS = [1, 2, 4, 8]
const RUN_MS = { least: MINUTE, most: 9 * MINUTE }
/** Of a site's CPUs, what its users ask for. The sites take these in turn, so half of them must borrow. */
const LOADS = [1.3, 0.4]
/** By then queues have formed, and the links of the start have been pruned. */
const WARM_UP_MS = 15 * MINUTE

/** Each machine is added to one site, and only it can run its job. It has no disk for the others, and so changes no load. */
const RARITIES: { machine: SiteOptions['machines'][number]; spec: Partial<JobSpecInput> }[] = [
  { machine: { cpus: 1, gpuDevices: ['0'], gpuType: 'a100' }, spec: { resources: { gpuType: 'a100' } } },
  { machine: { cpus: 1, labels: { licence: 'x' } }, spec: { requires: { os: 'linux', labels: { licence: 'x' } } } },
  { machine: { cpus: 1, arch: 'arm64' }, spec: { requires: { arch: 'arm64' } } },
  { machine: { cpus: 24 }, spec: { resources: { cpus: 20 } } },
  { machine: { cpus: 1, memoryMiB: 2 ** 19 }, spec: { resources: { memory: '300GiB' } } },
]

export interface ManySitesFigures {
  /** Between sites, of every type. The DHT's are not among them, but its connections count. */
  messagesPerJob: number
  meanWaitSeconds: number
  /** Over all sites and each minute. */
  meanConnections: number
  mostConnections: number
  dialsPerSiteHour: number
  /** How long each job that only one site can run took to reach it. Infinity for one that did not start. */
  searchesSeconds: number[]
}

/** How many messages pass in a minute, some time after one of seven full sites was given this many jobs. */
export function messagesWhileWaiting(jobs: number, specOf: (job: number) => Partial<JobSpecInput>): number {
  let messages = 0
  const world = new World(1, PHYSICS, { onSend: () => messages++ })
  for (let at = 0; at < 7; at++) world.addSite({ settings: DEFAULT_SETTINGS, machines: [{ cpus: CPUS }] })
  world.connectAll()
  for (let job = 0; job < jobs; job++) {
    world.sites[0]?.submit(`job-${job}` as JobId, JobSpec.parse({ command: ['sleep', 1e9], ...specOf(job) }))
    world.run(world.nowMs + 1)
  }
  world.run(WARM_UP_MS)
  messages = 0
  world.run(2 * WARM_UP_MS)
  return (messages * MINUTE) / WARM_UP_MS
}

export function runManySites(sites: number, minutes: number, seed: number): ManySitesFigures {
  const submittedMs = new Map<string, number>()
  const waitsMs = new Map<string, number>()
  const searchesMs = new Map<string, number>()
  const ageMs = (id: string): number => world.nowMs - (submittedMs.get(id) as number)
  let messages = 0
  const world: World = new World(seed, PHYSICS, {
    onSend(from, to, message): void {
      messages++
      overlay.onSend(from, to, message)
      if (message.type === 'assign') searchesMs.set(message.job, ageMs(message.job))
    },
    onAction: (site, action) => overlay.onAction(site, action),
    onStart(_site, { env: { PEERBATCH_JOB_ID: id = '' } }): void {
      if (submittedMs.has(id)) waitsMs.set(id, ageMs(id))
    },
  })
  const overlay = new SimulatedOverlay(world)
  const { random } = world
  let jobs = 0
  let isMeasuring = false
  const submit = (home: SimulatedSite, spec: Partial<JobSpecInput>): JobId => {
    const id = `job-${++jobs}` as JobId
    const runMs = RUN_MS.least + random.below(RUN_MS.most - RUN_MS.least)
    if (isMeasuring) submittedMs.set(id, world.nowMs)
    home.submit(id, JobSpec.parse({ command: ['sleep', runMs], ...spec }))
    return id
  }
  const keepSubmitting = (home: SimulatedSite): void => {
    const cpuMs = (mean(WIDTHS) * (RUN_MS.least + RUN_MS.most)) / 2
    const meanGapMs = cpuMs / (CPUS * (LOADS[home.position % LOADS.length] as number))
    world.after(-Math.log(1 - random.fraction()) * meanGapMs, () => {
      const cpus = WIDTHS[random.below(WIDTHS.length)]
      submit(home, { resources: { cpus, diskMiB: 1, timeSeconds: RUN_MS.most / 1000 } })
      keepSubmitting(home)
    })
  }

  for (let at = 0; at < sites; at++) {
    const rare = RARITIES.slice(at, at + 1).map(({ machine }) => ({ diskMiB: 0, ...machine }))
    const machines = [{ cpus: CPUS }, ...rare].map((machine) => ({ memoryMiB: 2 ** 15, ...machine }))
    keepSubmitting(world.addSite({ settings: DEFAULT_SETTINGS, machines }))
  }
  overlay.start()
  world.run(WARM_UP_MS)

  isMeasuring = true
  messages = overlay.dials = 0
  const connections: number[] = []
  for (let minute = 0; minute < minutes; minute++) {
    world.run(world.nowMs + MINUTE)
    for (const site of world.sites) connections.push(overlay.connectionsOf(site))
  }
  const common = [...submittedMs.keys()]
  const figures = {
    messagesPerJob: messages / common.length,
    meanConnections: mean(connections),
    mostConnections: connections.reduce((a, b) => Math.max(a, b)),
    dialsPerSiteHour: (60 * overlay.dials) / sites / minutes,
  }

  const specs = [...RARITIES.map(({ spec }) => spec), { placement: { sites: [`site-${RARITIES.length + 1}`] } }]
  const rare = specs.map((spec, at) => submit(world.sites.at(-1 - at) as SimulatedSite, spec))
  // The load goes on until all that was measured has started.
  isMeasuring = false
  world.run(world.nowMs + 60 * MINUTE, () => waitsMs.size === submittedMs.size)
  const waitSeconds = (id: string): number => (waitsMs.get(id) ?? Infinity) / 1000
  const searchSeconds = (id: string): number => (waitsMs.has(id) ? (searchesMs.get(id) as number) / 1000 : Infinity)
  return { ...figures, meanWaitSeconds: mean(common.map(waitSeconds)), searchesSeconds: rare.map(searchSeconds) }
}
