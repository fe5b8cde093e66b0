/** A real batch system private to a test file or a benchmark. */
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { chmodSync, mkdirSync, mkdtempSync, realpathSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { freePort } from '../../node/app/setup/free-port.ts'
import { packagePath } from '../../node/base/package-path.ts'
import { removeTree } from '../../node/execution/task-files/remove-tree.ts'
import { commandRunner } from '../../node/runners/batch/commands.ts'
import type { BatchSystem } from '../../protocols/job-fields.ts'

const SERVE = packagePath('testnet/batch-systems/serve.sh')

export interface Cluster {
  kind: BatchSystem
  cpus: number
  dir: string
  /** All that its jobs are sure to see. */
  shared: string
  /** Its entry under `runners` in site.yaml. */
  runner: { kind: BatchSystem; submitPrefix: string[]; folder: string; pollEvery: string }
  /** Runs a command as a user of the cluster, and resolves to its output. */
  run(...command: string[]): Promise<string>
  /** Not for HTCondor. */
  controller(verb: 'stop' | 'start'): Promise<void>
  stop(): Promise<void>
}

export async function startCluster(kind: BatchSystem, cpus = 8): Promise<Cluster> {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), `peerbatch-${kind}-`)))
  const shared = join(dir, 'shared')
  mkdirSync(shared)
  chmodSync(dir, 0o755)
  const ports = []
  while (kind === 'slurm' && ports.length < 3) ports.push(await freePort('127.0.0.1', { owner: dir }))
  const server = spawn('bash', [SERVE, kind, dir, ...[cpus, ...ports].map(String)])
  const exited = once(server, 'close')
  const complaints = server.stderr.toArray()
  const answers = createInterface(server.stdout)[Symbol.asyncIterator]()
  const answer = async (): Promise<void> => {
    if ((await answers.next()).done) throw new Error(`${kind} failed:\n${(await complaints).join('')}`)
  }
  await answer()

  const submitPrefix = [join(dir, 'enter')]
  const run = commandRunner(submitPrefix)
  return {
    kind,
    cpus,
    dir,
    shared,
    runner: { kind, submitPrefix, folder: join(shared, 'jobs'), pollEvery: '1s' },
    run: (...command) => run(command),
    controller(verb): Promise<void> {
      server.stdin.write(`${verb}_controller\n`)
      return answer()
    },
    async stop(): Promise<void> {
      server.stdin.end()
      await exited
      await removeTree(dir)
    },
  }
}
