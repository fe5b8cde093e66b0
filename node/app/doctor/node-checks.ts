/** What only a running node can tell: its own warnings, its links, and whether it runs a task. */
import { existsSync, statSync } from 'node:fs'
import { setTimeout as delay } from 'node:timers/promises'
import type { LocalRunnerConfig } from '../../../protocols/runners.ts'
import type { SiteConfig } from '../../../protocols/site-config.ts'
import { counted, formatSize } from '../../../protocols/units.ts'
import type { Check } from '../../base/check.ts'
import { errorMessage } from '../../base/errors.ts'
import type { SiteFolder } from '../../base/site-folder.ts'
import { VERSION } from '../../base/version.ts'
import { workerFolder } from '../../execution/worker/layout.ts'
import { readRelays } from '../../net/trust/relays-file.ts'
import { describeMachine } from '../../runners/machine.ts'
import { Client, type JobSpecInput, type JobStatus } from '../client/index.ts'
import { checkAnnounced, checkNetwork } from './network-check.ts'

const ANSWER_MS = 10_000
/** People run `doctor` right after `start`. */
const START_MS = 3_000
const POLL_MS = 100

export async function* checkNode(folder: SiteFolder, config: SiteConfig): AsyncGenerator<Check> {
  const name = 'node'
  for (let ms = 0; ms < START_MS && !existsSync(folder.endpoint); ms += POLL_MS) await delay(POLL_MS)
  const signal = AbortSignal.timeout(ANSWER_MS)
  try {
    const client = Client.fromFolder(folder.root)
    const [{ version, warnings, storage }, { peers }, { paused }] = await Promise.all([
      client.call('site.status', {}, { signal }),
      client.call('peer.list', {}, { signal }),
      client.call('cloud.status', {}, { signal }),
    ])
    yield { name, status: 'ok', message: `version ${version} answers` }
    const troubles = [
      version !== VERSION && `this command is version ${VERSION}: restart the node to upgrade it`,
      isNewer(folder.config, folder.endpoint) && 'site.yaml has changed since the node read it: restart the node',
      config.cloud && paused && `it launches nothing: ${paused}`,
      ...warnings,
    ]
    for (const message of troubles) if (message) yield { name, status: 'warning', message }
    if (storage.quotaBytes !== null && storage.usedBytes >= storage.quotaBytes) {
      const message = 'its storage quota is used up: run `peerbatch delete`, or raise storage.quota'
      yield { name, status: 'failed', message }
    }
    yield checkNetwork(config, readRelays(folder), peers)
    yield* checkAnnounced(config)
    const local = config.runners.find((runner) => runner.kind === 'local')
    if (local) yield* checkLocalRunner(client, folder, config, local)
  } catch (error) {
    const silent = `no answer in ${ANSWER_MS / 1000} s: read the node's log, and restart it`
    yield { name, status: 'failed', message: signal.aborted ? silent : errorMessage(error) }
  }
}

function isNewer(file: string, than: string): boolean {
  return statSync(file).mtimeMs > statSync(than).mtimeMs
}

const TEST_JOB_SECONDS = 10

/** The size of the node's own machine, and a test job that goes the whole way of a user's. */
async function* checkLocalRunner(
  client: Client,
  folder: SiteFolder,
  site: SiteConfig,
  config: LocalRunnerConfig,
): AsyncGenerator<Check> {
  const name = 'local'
  const { cpus, memoryMiB, gpuDevices } = describeMachine(config, {}, folder.work)
  const memory = formatSize(memoryMiB * 2 ** 20)
  yield { name, status: 'ok', message: `${counted(cpus, 'CPU')}, ${memory}, ${counted(gpuDevices.length, 'GPU')}` }
  if (site.defaults.placement.excludeSites?.includes(site.name)) {
    yield { name, status: 'ok', message: 'no test job was run, as defaults.placement excludes this site' }
    return
  }
  try {
    yield { name, ...judge(await runTestJob(client, site), folder) }
  } catch (error) {
    yield { name, status: 'failed', message: `a test job was refused: ${errorMessage(error)}` }
  }
}

/** It takes the site's default resources, so that it also finds defaults that fit nowhere. */
async function runTestJob(client: Client, site: SiteConfig): Promise<JobStatus> {
  const spec: JobSpecInput = {
    name: 'doctor',
    script: 'uname -n > host',
    outputs: ['host'],
    placement: { sites: [site.name], cloud: 'never' },
  }
  const { jobId } = await client.call('job.submit', { spec })
  try {
    return await client.call('job.wait', { jobId, timeoutSeconds: TEST_JOB_SECONDS })
  } finally {
    await client.call('job.cancel', { jobId })
    // One that is still being ended stays in the list, as cancelled.
    await client.call('job.delete', { jobId }).catch(() => {})
  }
}

function judge({ state, reason }: JobStatus, folder: SiteFolder): Omit<Check, 'name'> {
  if (state === 'succeeded') return { status: 'ok', message: 'a test job ran, and its output came back' }
  if (state === 'failed') {
    return { status: 'failed', message: `a test job failed (${reason}): see ${workerFolder(folder).log}` }
  }
  const fix = 'try again when the site is less busy, and see that defaults.resources in site.yaml fits this machine'
  const message = `a test job was still ${state} after ${TEST_JOB_SECONDS} s${reason ? ` (${reason})` : ''}: ${fix}`
  return { status: 'warning', message }
}
