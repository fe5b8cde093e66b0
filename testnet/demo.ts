/** `npm start`: runs examples/shortest-tour on a three-site testnet, through the real command line, and cleans up. */
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, readFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { delimiter, dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { Command } from 'commander'
import { EXIT, runProgram } from '../node/app/cli/exit.ts'
import { note, print, table } from '../node/app/cli/output.ts'
import { Client, type TaskStatus } from '../node/app/client/index.ts'
import { ActionError } from '../node/base/errors.ts'
import { removeTree } from '../node/execution/task-files/remove-tree.ts'
import { catchInterruption } from './interruption.ts'
import { CLI } from './site-node.ts'
import { Testnet } from './testnet.ts'

const JOB_FILE = 'examples/shortest-tour/job.yaml'
const CHECKOUT = fileURLToPath(new URL('../..', import.meta.url))
const CPUS = [1, 2, 2]

/** What each task of the example writes. */
interface Tour {
  km: number
  cities: string[]
}

async function demo(): Promise<void> {
  const interrupted = catchInterruption()
  // The example's tasks run `node`, which may have been started by its full path.
  process.env.PATH = [dirname(process.execPath), process.env.PATH].join(delimiter)
  const testnet = new Testnet(mkdtempSync(join(tmpdir(), 'peerbatch-demo-')))
  try {
    note(`Starting three sites on this machine, with ${CPUS.join(', ')} CPUs`)
    await testnet.up({ cpus: CPUS }, interrupted)
    const home = join(testnet.dir, 'site-1')
    const results = join(testnet.dir, 'results')
    note(`\n$ peerbatch submit --dir site-1 --wait --to results ${JOB_FILE}`)
    const jobId = await submit(['--dir', home, '--wait', '--to', results, JOB_FILE], interrupted)
    const { tasks } = await Client.fromFolder(home).call('job.tasks', { jobId })
    report(tasks, results)
  } catch (error) {
    if (!interrupted.aborted) throw error
    process.exitCode = EXIT.interrupted
  } finally {
    await testnet.down()
    await removeTree(testnet.dir)
    note('\nThe sites are stopped and deleted. For some to keep and play with: npm run testnet')
  }
}

/** Resolves to the job's id. Progress goes straight to the terminal. */
async function submit(args: string[], interrupted: AbortSignal): Promise<string> {
  interrupted.throwIfAborted()
  const child = spawn(process.execPath, [CLI, 'submit', ...args], {
    cwd: CHECKOUT,
    stdio: ['ignore', 'pipe', 'inherit'],
  })
  interrupted.addEventListener('abort', () => child.kill())
  const [chunks, [status]] = await Promise.all([child.stdout.toArray(), once(child, 'close')])
  if (status !== 0) throw new ActionError("the example's job did not succeed")
  return chunks.join('').trim()
}

function report(tasks: TaskStatus[], results: string): void {
  const runs = tasks.map(({ index, site }) => {
    const tour: Tour = JSON.parse(readFileSync(join(results, String(index), 'tour.json'), 'utf8'))
    return { index, site, ...tour }
  })
  print(`\n${table([['TASK', 'RAN AT', 'TOUR (KM)'], ...runs.map(({ index, site, km }) => [index, site, km])])}`)
  const { km, cities, site } = runs.reduce((best, run) => (run.km < best.km ? run : best))
  print(`\nThe shortest tour of ${cities.length} European capitals that was found is ${km} km long (at ${site}):`)
  print(
    [...cities, cities[0]]
      .join(' > ')
      .replace(/(.{1,100})(?: > |$)/g, '  $1\n')
      .trimEnd(),
  )
}

await runProgram(new Command('npm start').description('Run an example on a three-site testnet.').action(demo))
