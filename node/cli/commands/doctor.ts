/** `peerbatch doctor` */
import { statfsSync } from 'node:fs'
import type { SiteConfig } from '../../../protocols/site-config.ts'
import { counted, formatSize } from '../../../protocols/units.ts'
import { Client } from '../../client/index.ts'
import type { Check } from '../../cloud/cloud-checks.ts'
import { readSiteConfig } from '../../config/site-config.ts'
import { ActionError, errorMessage } from '../../errors.ts'
import { probeIsolation } from '../../isolation/probe.ts'
import { reportIsolation } from '../../isolation/report.ts'
import { checkNetwork } from '../../relay/network-check.ts'
import { readRelays } from '../../relay/relays-file.ts'
import { type SiteFolder, siteFolder } from '../../site-folder.ts'
import { Membership } from '../../trust/membership.ts'
import { print, printJson } from '../output.ts'

const LEAST_FREE_BYTES = 2 ** 30
const ANSWER_MS = 10_000

export async function run(options: { dir: string; json?: boolean }): Promise<void> {
  const checks: Check[] = []
  for await (const check of checkSite(siteFolder(options.dir))) {
    checks.push(check)
    if (!options.json) print(`${check.status.padEnd(7)}  ${check.name.padEnd(11)}  ${check.message}`)
  }
  const failures = checks.filter(({ status }) => status === 'failed').length
  if (options.json) printJson({ ok: failures === 0, checks })
  if (failures > 0) throw new ActionError(`${counted(failures, 'check')} failed`)
}

async function* checkSite(folder: SiteFolder): AsyncGenerator<Check> {
  let config: SiteConfig
  let membership: Membership
  try {
    config = readSiteConfig(folder)
    membership = await Membership.load(folder)
  } catch (error) {
    return yield { name: 'config', status: 'failed', message: errorMessage(error) }
  }
  yield { name: 'config', status: 'ok', message: folder.config }
  yield* checkNode(folder, config)
  yield checkDisk(folder)
  // Tried afresh, so that a fix shows before the node is restarted.
  yield* reportIsolation(config, await probeIsolation(config.isolation, folder))
  for (const runner of config.runners) {
    if (runner.kind === 'local') continue
    const { checkBatchRunner } = await import('../../runners/batch/batch-checks.ts')
    yield* checkBatchRunner(folder, config, runner)
  }
  if (!config.cloud) return
  const { checkCloud } = await import('../../cloud/cloud-checks.ts')
  yield* checkCloud(folder, membership.self, config, config.cloud)
}

async function* checkNode(folder: SiteFolder, config: SiteConfig): AsyncGenerator<Check> {
  const name = 'node'
  const signal = AbortSignal.timeout(ANSWER_MS)
  try {
    const client = Client.fromFolder(folder.root)
    const { version, warnings, storage } = await client.call('site.status', {}, { signal })
    yield { name, status: 'ok', message: `version ${version} answers` }
    for (const message of warnings) yield { name, status: 'warning', message }
    if (storage.quotaBytes !== null && storage.usedBytes >= storage.quotaBytes) {
      yield {
        name,
        status: 'failed',
        message: 'its storage quota is used up: run `peerbatch delete`, or raise storage.quota',
      }
    }
    yield checkNetwork(config, readRelays(folder), (await client.call('peer.list', {}, { signal })).peers)
    const paused = config.cloud && (await client.call('cloud.status', {}, { signal })).paused
    if (paused) yield { name, status: 'warning', message: `it launches nothing: ${paused}` }
  } catch (error) {
    const silent = `no answer in ${ANSWER_MS / 1000} s: read the node's log, and restart it`
    yield { name, status: 'failed', message: signal.aborted ? silent : errorMessage(error) }
  }
}

function checkDisk({ root }: SiteFolder): Check {
  const { bavail, bsize } = statfsSync(root)
  const free = `${formatSize(bavail * bsize)} free`
  if (bavail * bsize >= LEAST_FREE_BYTES) return { name: 'disk', status: 'ok', message: free }
  return {
    name: 'disk',
    status: 'failed',
    message: `only ${free}: make room, or remove ended jobs with \`peerbatch delete\``,
  }
}
