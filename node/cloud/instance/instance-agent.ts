/** A remote worker on a rented machine: it also passes leases and a heartbeat to the guard, and leaves at a spot notice. */
import { appendFileSync, readFileSync, utimesSync } from 'node:fs'
import { join } from 'node:path'
import type { WorkerToken } from '../../../protocols/remote-worker.ts'
import { writeDurably } from '../../base/durable-file.ts'
import { takeForeground } from '../../base/foreground.ts'
import { siteFolder } from '../../base/site-folder.ts'
import { describeMachine } from '../../runners/machine.ts'
import { Agent } from '../../runners/remote/agent/agent.ts'

const GUARD_UPDATE_MS = 250

export interface InstanceSettings {
  token: WorkerToken
  /** Only a spot instance has a notice to watch for. */
  metadataUrl?: string
}

/** Resolves to true when the provider is about to take the instance back, or to false once `stop` aborts. */
type AwaitSpotNotice = (metadataUrl: string, stop: AbortSignal) => Promise<boolean>

/** `dir` is as user-data.ts left it, and `workerSource` is the script of the process that runs tasks. */
export async function runInstance(dir: string, workerSource: string, awaitSpotNotice: AwaitSpotNotice): Promise<void> {
  const { log, stop } = takeForeground()
  const settings: InstanceSettings = JSON.parse(readFileSync(join(dir, 'instance.json'), 'utf8'))
  const folder = siteFolder(join(dir, 'worker'))
  const program = join(folder.root, 'run-tasks.mjs')
  writeDurably(program, workerSource)
  // A stand-in for EC2 sets these, in CPUs and MiB, as the machine that it runs on is not of the instance's type.
  const cpus = Number(process.env.PEERBATCH_BOOT_CPUS) || undefined
  const memory = Number(process.env.PEERBATCH_BOOT_MEMORY) || undefined

  let longestSeconds = 0
  let unwritten: string | undefined
  const agent = await Agent.create({
    token: settings.token,
    folder,
    machine: describeMachine({ kind: 'local', cpus, memory }, {}, folder.work),
    log,
    program,
    onLease(seconds, signature): void {
      if (seconds <= longestSeconds) return
      longestSeconds = seconds
      unwritten = `${seconds} ${signature}\n`
    },
  })

  const wanted = join(dir, 'inbox', 'wanted')
  // Appending nothing leaves its time alone, so a worker that keeps crashing does not look as if it were in use.
  appendFileSync(wanted, '')
  setInterval(() => {
    try {
      if (agent.isInUse) utimesSync(wanted, new Date(), new Date())
      if (unwritten) writeDurably(join(dir, 'inbox', 'lease'), unwritten)
      unwritten = undefined
    } catch (error) {
      log.warn({ err: error }, 'cannot write to the guard')
    }
  }, GUARD_UPDATE_MS).unref()

  const metadataUrl = metadataUrlOf(settings)
  if (metadataUrl) {
    void awaitSpotNotice(metadataUrl, stop).then((noticed) => {
      if (!noticed) return
      log.warn('the provider is about to take this instance back')
      agent.leave()
    })
  }
  await agent.run(stop)
}

/** Under a stand-in a link-local address is never asked, as the real machine's metadata service would answer. */
function metadataUrlOf({ metadataUrl }: InstanceSettings): string | undefined {
  const url = metadataUrl && (process.env.PEERBATCH_BOOT_METADATA_URL || metadataUrl)
  return url && process.env.PEERBATCH_BOOT_ROOT && new URL(url).hostname.startsWith('169.254.') ? undefined : url
}
