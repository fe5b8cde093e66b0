/** A real batch system private to a test file. */
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { chmodSync, mkdirSync, mkdtempSync, realpathSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'
import { afterAll, beforeAll } from 'vitest'
import { freePort } from '../../../node/config/free-port.ts'
import { commandsAfter } from '../../../node/runners/batch/commands.ts'
import { removeTree } from '../../../node/worker/remove-tree.ts'
import type { BatchSystem } from '../../../protocols/job-spec.ts'

const SERVE = fileURLToPath(new URL('serve.sh', import.meta.url))

export type Cluster = Awaited<ReturnType<typeof startCluster>>

export async function startCluster(kind: BatchSystem, cpus = 8) {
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
  const answer = async () => {
    if ((await answers.next()).done) throw new Error(`${kind} failed:\n${(await complaints).join('')}`)
  }
  await answer()

  const submitPrefix = [join(dir, 'enter')]
  const run = commandsAfter(submitPrefix)
  return {
    kind,
    cpus,
    dir,
    /** All that its jobs are sure to see. */
    shared,
    /** Its entry under `runners` in site.yaml. */
    runner: { kind, submitPrefix, folder: join(shared, 'jobs'), pollEvery: '1s' },
    run: (...command: string[]) => run(command),
    /** Not for HTCondor. */
    controller(verb: 'stop' | 'start') {
      server.stdin.write(`${verb}_controller\n`)
      return answer()
    },
    async stop() {
      server.stdin.end()
      await exited
      await removeTree(dir)
    },
  }
}

/** One cluster for all tests of a file. It is filled in before the first. */
export function useCluster(kind: BatchSystem, cpus?: number) {
  const cluster = {} as Cluster
  beforeAll(async () => void Object.assign(cluster, await startCluster(kind, cpus)))
  afterAll(() => cluster.stop?.())
  return cluster
}
