/** The size of the node's own machine, and a test job that goes the whole way of a user's. */
import type { LocalRunnerConfig } from '../../../protocols/runners.ts'
import type { SiteConfig } from '../../../protocols/site-config.ts'
import { counted, formatSize } from '../../../protocols/units.ts'
import type { Check } from '../../base/check.ts'
import { errorMessage } from '../../base/errors.ts'
import type { SiteFolder } from '../../base/site-folder.ts'
import { workerFolder } from '../../execution/worker/layout.ts'
import { describeMachine } from '../../runners/machine.ts'
import type { Client, JobSpecInput, JobStatus } from '../client/index.ts'

const name = 'local'
const TEST_JOB_SECONDS = 10

export async function* checkLocalRunner(
  client: Client,
  folder: SiteFolder,
  site: SiteConfig,
  config: LocalRunnerConfig,
): AsyncGenerator<Check> {
  const { cpus, memoryMiB, gpuDevices } = describeMachine(config, {}, folder.work)
  const memory = formatSize(memoryMiB * 2 ** 20)
  yield { name, status: 'ok', message: `${counted(cpus, 'CPU')}, ${memory}, ${counted(gpuDevices.length, 'GPU')}` }
  if (site.defaults.placement.excludeSites?.includes(site.name)) {
    yield { name, status: 'ok', message: 'no test job was run, as defaults.placement excludes this site' }
    return
  }
  try {
    yield judge(await runTestJob(client, site), folder)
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

function judge({ state, reason }: JobStatus, folder: SiteFolder): Check {
  if (state === 'succeeded') return { name, status: 'ok', message: 'a test job ran, and its output came back' }
  if (state === 'failed') {
    return { name, status: 'failed', message: `a test job failed (${reason}): see ${workerFolder(folder).log}` }
  }
  const fix = 'try again when the site is less busy, and see that defaults.resources in site.yaml fits this machine'
  const message = `a test job was still ${state} after ${TEST_JOB_SECONDS} s${reason ? ` (${reason})` : ''}: ${fix}`
  return { name, status: 'warning', message }
}
