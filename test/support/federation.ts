/** Small federations of the production core in virtual time, for tests of its decisions. */
import { JobSpec } from '../../protocols/job-spec.ts'
import { describe } from '../../src/model/records/history.ts'
import { jobState } from '../../src/model/records/home.ts'
import { SimulatedCloud } from '../../testnet/simulator/cloud.ts'
import { DEFAULT_SETTINGS } from '../../testnet/simulator/defaults.ts'
import { Disk } from '../../testnet/simulator/disk.ts'
import { World } from '../../testnet/simulator/world.ts'

export const SECOND = 1_000
export const MINUTE = 60_000
export const HOUR = 3_600_000

/**
 * Each site is its CPUs, or a machine with optional `settings` and `capabilities`. A task's command is
 * `['sleep', MS]`, and succeeds, unless `behave` says otherwise. Messages take 10 ms.
 */
export function federation(plans, { seed = 1, behave = (_site, _launch) => ({}) } = {}) {
  const runs = []
  const messages = []
  const warnings = []
  const cut = new Set()
  const world = new World(
    seed,
    {
      behave: (site, launch) => ({
        runMs: Number(launch.command?.[1]),
        outcome: { result: 'succeeded' },
        ...behave(site.member.name, launch),
      }),
      delaysMs: (from, to) => (cut.has(from) || cut.has(to) ? [] : [10]),
      keepsBatches: true,
    },
    {
      onStart(site, launch, worker) {
        const { PEERBATCH_JOB_ID: job, PEERBATCH_TASK_INDEX: index } = launch.env
        runs.push({
          job,
          index: Number(index),
          site: site.member.name,
          worker: worker.id,
          startMs: world.nowMs,
          launch,
        })
      },
      onEnd(_site, launch, { result }) {
        Object.assign(
          runs.find((run) => run.launch === launch),
          { endMs: world.nowMs, result },
        )
      },
      onSend: (from, to, message) =>
        messages.push({ atMs: world.nowMs, from: from.member.name, to: to.member.name, message }),
      onAction: (_site, action) => action.type === 'warn' && warnings.push(action.text),
    },
  )

  function add(plan) {
    const { settings, capabilities, ...machine } = typeof plan === 'number' ? { cpus: plan } : plan
    const site = world.addSite({
      settings: { ...DEFAULT_SETTINGS, ...settings },
      machines: [machine],
      disk: new Disk(),
    })
    if (capabilities) site.capabilities = capabilities
    reconnect(site)
    return site
  }

  function reconnect(site) {
    cut.delete(site)
    for (const other of world.sites) if (other !== site && !cut.has(other)) world.connect(site, other)
  }

  for (const plan of plans) add(plan)
  world.run()
  messages.length = 0

  let submitted = 0
  return {
    world,
    sites: world.sites,
    runs,
    messages,
    warnings,
    add,
    reconnect,
    isolate(site) {
      cut.add(site)
      for (const other of world.sites) {
        other.dispatch({ type: 'peer-down', peer: site.member.id })
        site.dispatch({ type: 'peer-down', peer: other.member.id })
      }
    },
    runFor: (ms) => world.run(world.nowMs + ms),
    submit(runMs, { deadlineInMs, user = 'owner', ...spec } = {}, home = world.sites[0]) {
      const id = `job-${++submitted}`
      home.submit(id, JobSpec.parse(spec.steps ? spec : { command: ['sleep', runMs], ...spec }), user, deadlineInMs)
      return {
        id,
        state: () => jobState(home.disk.job(id).progress),
        progress: () => home.disk.job(id).progress,
        tasks: () => home.disk.job(id).tasks,
        history: () => home.disk.history(id).map(({ happening }) => describe(happening)),
        runs: () => runs.filter((run) => run.job === id),
        cancel: () => home.dispatch({ type: 'cancel', job: id }),
        update: (terms) => home.dispatch({ type: 'update', job: id, ...terms }),
        retry: (resources, placement) => home.retry(id, resources, placement),
      }
    },
  }
}

/** Lets the site rent one type, with 4 CPUs at $1 an hour, which boots in a minute. Nothing fails unless `weather` says so. */
export function addCloud(site, { weather = {}, spotUsdPerHour, periodSeconds = 1, ...settings } = {}) {
  site.settings.cloud = {
    monthlyBudgetUsd: 1_000,
    userBudgetUsd: () => 1_000,
    monthOf: () => 'always',
    maxInstances: 10,
    burstAfterMs: 5 * MINUTE,
    idleMs: 2 * MINUTE,
    bootMs: MINUTE,
    labels: {},
    ...settings,
  }
  const machine = { cpus: 4, memoryMiB: 2 ** 14, diskMiB: 2 ** 14, gpus: 0, arch: 'x64' }
  const catalog = {
    types: [{ name: 'four', ...machine, speed: 1, usdPerHour: 1, spotUsdPerHour }],
    zones: { public: ['a', 'b'], private: [] },
    billing: { periodSeconds, minimumSeconds: 60 },
  }
  const calm = { bootMs: () => MINUTE, callMs: () => 100, lagMs: () => 0, refusal: () => undefined }
  return new SimulatedCloud(site, catalog, { ...calm, ...weather })
}

export const at = (...sites) => ({ placement: { sites } })
export const sitesOf = (job) => job.runs().map((run) => run.site)
export const FAILS = { runMs: 5, outcome: { result: 'failed', reason: 'exit code 1', exitCode: 1 } }

/** The plan of a site whose only runner is a batch system. */
export function cluster(cpus, rest = {}) {
  const total = { cpus, memoryMiB: 2 ** 20, gpus: 0 }
  return { cpus, cluster: { system: 'slurm', nodes: 1, total, maxQueued: 100, ...rest } }
}
