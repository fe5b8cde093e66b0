/** Starts a part of a testnet as a process that outlives the command that starts it. */
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { closeSync, openSync, readFileSync } from 'node:fs'
import { ActionError } from '../node/base/errors.ts'
import { identify, type ProcessIdentity } from '../node/execution/processes/process-table.ts'

interface DetachedProcess {
  /** What errors call it. */
  title: string
  /** It is run as `main DIR`, and sends the message `serving` once it does. */
  main: string
  dir: string
  logFile: string
  /** Called at once, so that the process can be ended even if this command is killed. */
  remember(process: ProcessIdentity | undefined): void
}

/** Resolves once it serves. */
export async function startDetached({ title, main, dir, logFile, remember }: DetachedProcess): Promise<void> {
  const log = openSync(logFile, 'a')
  const child = spawn(process.execPath, [main, dir], { detached: true, stdio: ['ignore', log, log, 'ipc'] })
  closeSync(log)
  if (child.pid === undefined) throw (await once(child, 'error'))[0]
  remember(identify(child.pid))
  const [word] = await Promise.race([once(child, 'message'), once(child, 'exit')])
  if (word !== 'serving') throw new ActionError(`${title} exited:\n${readFileSync(logFile, 'utf8')}`)
  child.disconnect()
  child.unref()
}
