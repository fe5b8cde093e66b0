/** What `doctor` asks of a batch system: its size, and a test job that goes the way of a task. It needs no node. */
import { mkdtemp } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as delay } from 'node:timers/promises'
import { pino } from 'pino'
import { AttemptId } from '../../../protocols/ids.ts'
import type { Outcome } from '../../../protocols/outcome.ts'
import { type BatchRunnerConfig, runnerName } from '../../../protocols/runners.ts'
import type { SiteConfig } from '../../../protocols/site-config.ts'
import { OWNER } from '../../../protocols/users.ts'
import type { Launch } from '../../../protocols/worker.ts'
import type { Check } from '../../base/check.ts'
import { errorMessage } from '../../base/errors.ts'
import type { SiteFolder } from '../../base/site-folder.ts'
import { withAdvice } from '../../execution/isolation/sandbox-failures.ts'
import { removeTree } from '../../execution/task-files/remove-tree.ts'
import { BatchRunner } from './batch-runner.ts'
import { commandRunner } from './commands.ts'
import { summarize } from './detection.ts'
import { sharedFolder } from './job-folder.ts'
import { openQueue } from './systems.ts'

const ATTEMPT = AttemptId.parse('doctor')
const PATIENCE_SECONDS = 60
const POLL_SECONDS = 2

export async function* checkBatchRunner(
  config: BatchRunnerConfig,
  site: SiteConfig,
  folder: SiteFolder,
): AsyncGenerator<Check> {
  const name = runnerName(config)
  try {
    const inventory = await openQueue(config, commandRunner(config.submitPrefix)).describe()
    yield { name, status: 'ok', message: summarize(inventory) }
    if (inventory.leftOut) yield { name, status: 'warning', message: inventory.leftOut }
    for (const isGuest of site.guests.sites === 'none' ? [false] : [false, true]) {
      const outcome = await runTestJob(folder, site, config, { site: site.name, user: OWNER, isGuest })
      yield { name, ...judge(outcome, isGuest ? "a guest's test job" : 'a test job') }
    }
  } catch (error) {
    yield { name, status: 'failed', message: errorMessage(error) }
  }
}

function judge({ result, reason, stdout }: Outcome, job: string): Omit<Check, 'name'> {
  if (result === 'released') {
    return {
      status: 'warning',
      message: `${job} did not start in ${PATIENCE_SECONDS} s: ${reason ?? 'try again when the queue is shorter'}`,
    }
  }
  if (result !== 'succeeded')
    return { status: 'failed', message: `${job} failed: ${withAdvice(reason ?? 'it did not end')}` }
  const host = stdout && 'base64' in stdout.content ? atob(stdout.content.base64).trim() : 'a compute host'
  return { status: 'ok', message: `${job} ran on ${host}, and its output came back` }
}

/** Through a runner of its own, which shares only the jobs' folder with the node's. */
async function runTestJob(
  folder: SiteFolder,
  site: SiteConfig,
  config: BatchRunnerConfig,
  origin: Launch['origin'],
): Promise<Outcome> {
  const batch = await mkdtemp(join(tmpdir(), 'peerbatch-doctor-'))
  const ended = Promise.withResolvers<Outcome>()
  const ignore = async (): Promise<void> => {}
  const runner = new BatchRunner({
    folder: { ...folder, batch },
    config: {
      ...config,
      folder: sharedFolder(folder, config),
      pollEvery: Math.min(config.pollEvery ?? Infinity, POLL_SECONDS),
    },
    terms: { ...site, secrets: [folder.root] },
    labels: {},
    log: pino({ level: 'silent' }),
    ...{ store: ignore, onDown: ignore, onStarted: ignore, onQueued: ignore, onLoad: ignore },
    isRoomAwaited: () => false,
    onUp: () => runner.send([{ type: 'run', launch: testLaunch(origin) }]),
    onEnded: (_attempt, outcome) => ended.resolve(outcome),
  })
  const timers = [
    setTimeout(() => runner.send([{ type: 'withdraw', attempt: ATTEMPT }]), PATIENCE_SECONDS * 1000),
    setTimeout(() => ended.resolve({ result: 'cancelled' }), 2 * PATIENCE_SECONDS * 1000),
  ]
  try {
    await runner.start()
    const outcome = await ended.promise
    return { ...outcome, reason: outcome.reason ?? runner.warnings()[0] }
  } finally {
    for (const timer of timers) clearTimeout(timer)
    runner.send([{ type: 'forget', attempt: ATTEMPT }])
    await Promise.race([runner.whenCleanedUp(), delay(5 * POLL_SECONDS * 1000, undefined, { ref: false })])
    await runner.stop()
    await removeTree(batch)
  }
}

function testLaunch(origin: Launch['origin']): Launch {
  return {
    attempt: ATTEMPT,
    script: 'uname -n | tee host',
    env: {},
    inputs: [],
    outputs: ['host'],
    timeSeconds: PATIENCE_SECONDS,
    gpuDevices: [],
    resources: { cpus: 1, memoryMiB: 0, gpus: 0, diskMiB: 0, nodes: 1 },
    origin,
  }
}
