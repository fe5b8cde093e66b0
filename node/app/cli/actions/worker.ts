/** `peerbatch worker --join`: lends this machine to a site, in the foreground, until a signal. */
import '../../../base/polyfill.ts'
import { homedir, hostname } from 'node:os'
import { join } from 'node:path'
import type { IsolationKind } from '../../../../protocols/isolation.ts'
import { LIMITS } from '../../../../protocols/limits.ts'
import { InputError } from '../../../base/errors.ts'
import { takeForeground } from '../../../base/foreground.ts'
import { siteFolder } from '../../../base/site-folder.ts'
import { describeMachine } from '../../../runners/machine.ts'
import { Agent } from '../../../runners/remote/agent/agent.ts'
import { parseToken } from '../../../runners/remote/token.ts'

interface WorkerOptions {
  join: string
  dir?: string
  cpus?: number
  /** MiB */
  mem?: number
  gpus?: number
  sharedFolders?: boolean
  isolation?: IsolationKind
  label?: [name: string, value: string][]
}

export async function run(options: WorkerOptions): Promise<void> {
  const { join: text, dir, cpus, mem, gpus, sharedFolders, isolation, label = [] } = options
  const token = parseToken(text)
  if (label.flat().some((word) => word.length > LIMITS.nameLength)) {
    throw new InputError(`--label: a name or a value is at most ${LIMITS.nameLength} characters long`)
  }
  // The machines of a cluster often share their home folders.
  const folder = siteFolder(dir ?? join(homedir(), '.peerbatch', `worker-${hostname()}-${token.node.slice(-8)}`))
  const machine = describeMachine({ kind: 'local', cpus, memory: mem, gpus }, Object.fromEntries(label), folder.work)
  machine.sharesFolders = sharedFolders
  const { log, stop } = takeForeground()
  const agent = await Agent.create({ token, folder, machine, isolation, log, offersModules: true })
  log.info({ dir: folder.root }, 'the worker is starting')
  await agent.run(stop)
}
