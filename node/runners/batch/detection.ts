/** What `init --runner` learns of this machine's batch system. */
import { BatchSystem } from '../../../protocols/job-fields.ts'
import { type BatchRunnerConfig, Runner } from '../../../protocols/runners.ts'
import { counted, formatDuration } from '../../../protocols/units.ts'
import { errorMessage, InputError } from '../../base/errors.ts'
import { sum } from './capacity.ts'
import { commandRunner, MissingCommandError } from './commands.ts'
import type { Inventory } from './queue.ts'
import { openQueue } from './systems.ts'

const ANSWER_MS = 20_000

interface Detected {
  kind: BatchSystem
  partition?: string
  /** What to tell the owner. */
  finding: string
}

/** `auto` takes the first system that answers. Undefined means the local runner. */
export async function detectRunner(wanted: string): Promise<Detected | undefined> {
  if (wanted === 'local') return undefined
  if (wanted === 'auto') {
    const asked = BatchSystem.options.map((kind) => ask(kind).catch(() => undefined))
    return (await Promise.all(asked)).find((detected) => detected !== undefined)
  }
  const { data: kind } = BatchSystem.safeParse(wanted)
  if (!kind)
    throw new InputError(`--runner: expected local, ${BatchSystem.options.join(', ')} or auto, not "${wanted}"`)
  return ask(kind).catch((error) => {
    if (error instanceof MissingCommandError) {
      throw new InputError(`--runner ${kind}: ${error.message}: run this on a machine from which you submit jobs`)
    }
    return { kind, finding: `The batch system cannot be used yet: ${errorMessage(error)}` }
  })
}

async function ask(kind: BatchSystem): Promise<Detected> {
  const queue = openQueue(Runner.parse({ kind }) as BatchRunnerConfig, commandRunner([], ANSWER_MS))
  const inventory = await queue.describe()
  return { kind, partition: inventory.partition, finding: `Found ${queue.title}: ${summarize(inventory)}.` }
}

export function summarize({ partition, hosts, maxTimeSeconds }: Inventory): string {
  const { cpus, gpus } = sum(hosts)
  const down = hosts.filter((host) => !host.isUp).length
  return [
    partition && `partition ${partition}`,
    `${counted(hosts.length, 'host')}${down > 0 ? ` (${down} down)` : ''}`,
    counted(cpus, 'CPU'),
    gpus && counted(gpus, 'GPU'),
    maxTimeSeconds && `jobs of up to ${formatDuration(maxTimeSeconds)}`,
  ]
    .filter(Boolean)
    .join(', ')
}
