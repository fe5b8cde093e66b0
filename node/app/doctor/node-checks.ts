/** What only a running node can tell: its own warnings, its links, and whether it runs a task. */
import { existsSync, statSync } from 'node:fs'
import { setTimeout as delay } from 'node:timers/promises'
import type { SiteConfig } from '../../../protocols/site-config.ts'
import type { Check } from '../../base/check.ts'
import { errorMessage } from '../../base/errors.ts'
import type { SiteFolder } from '../../base/site-folder.ts'
import { VERSION } from '../../base/version.ts'
import { readRelays } from '../../net/trust/relays-file.ts'
import { Client } from '../client/index.ts'
import { checkLocalRunner } from './local-runner-check.ts'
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
