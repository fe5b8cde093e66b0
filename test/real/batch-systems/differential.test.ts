/**
 * The real sbatch and qsub say what a script should do. Each case goes to them, and to peerbatch on a workstation and
 * on that same cluster. All that it leaves in its folder must be the same.
 */
import { existsSync, mkdtempSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { beforeAll, describe, expect, test, vi } from 'vitest'
import { PATIENCE_MS } from '../../support/patience.ts'
import { Job, sharedFederation } from '../../support/shared-testnet.ts'
import { useCluster } from './cluster.ts'
import { type Case, GRID_ENGINE_CASES, type Scheduler, SLURM_CASES, WRITTEN_CASES } from './differential-cases.ts'

const federation = sharedFederation({ cpus: [8, 1] })
const onCluster = federation.site(2)

const COMMANDS = {
  slurm: { submit: 'sbatch --parsable', cancel: 'scancel', list: 'squeue --noheader --format=%F' },
  gridengine: { submit: 'qsub -terse', cancel: 'qdel', list: 'qstat' },
}

function peerbatchAt(site: number, cwd: string): Scheduler {
  const home = federation.site(site)
  return {
    async submit(...args) {
      const { stdout, stderr, code } = await federation.testnet.cli(site - 1, ['submit', ...args], {
        cwd,
        env: { COLOUR: 'blue' },
      })
      expect(code, stderr).toBe(0)
      return stdout.trim()
    },
    async cancel(id) {
      const job = new Job(home, id)
      await job.cancel()
      // The job ends at once, but its log is whole only when the task is gone.
      await vi.waitFor(async () => expect((await job.status()).unconfirmed).toEqual([]), PATIENCE_MS)
    },
    ended: (jobId) => home.client.call('job.wait', { jobId, timeoutSeconds: PATIENCE_MS / 1000 }),
  }
}

/** Ids, dates and the machine's name differ from run to run. */
function filesIn(dir: string, ids: string[]) {
  const masked = (text: string) =>
    ids
      .reduce(
        (rest, id, at) => rest.replace(new RegExp(`(?<=slurm-|\\.[oe]|JOB_ID=)0*${id}(?!\\d)`, 'g'), `<job ${at}>`),
        text,
      )
      .replaceAll(dir, '<folder>')
      .replace(
        /slurmstepd\S*: (.*) JOB \d+ ON \S+ CANCELLED AT [\d:T-]+/,
        'slurmstepd: $1 JOB <id> ON <host> CANCELLED AT <date>',
      )
  return Object.fromEntries(
    readdirSync(dir).map((name) => [masked(name), masked(readFileSync(join(dir, name), 'utf8'))]),
  )
}

describe.each([
  ['slurm', SLURM_CASES],
  ['gridengine', GRID_ENGINE_CASES],
] as const)('%s', (kind, cases) => {
  const cluster = useCluster(kind, 32)
  beforeAll(() => onCluster.reconfigure({ runners: [cluster.runner] }))

  function realScheduler(dir: string): Scheduler {
    const { submit, cancel, list } = COMMANDS[kind]
    const run = (command: string, ...args: string[]) =>
      cluster.run('sh', '-c', `cd "$0" && COLOUR=blue ${command} "$@"`, dir, ...args)
    const isGone = async (id: string) => expect(await run(list)).not.toMatch(new RegExp(`^ *${id}\\b`, 'm'))
    return {
      submit: async (...args) => /^\d+/.exec(await run(submit, ...args))?.[0] ?? '',
      cancel: (id) => run(cancel, id),
      ended: (id) => vi.waitFor(() => isGone(id), { timeout: PATIENCE_MS, interval: 500 }),
    }
  }

  async function outcomeOf({ scripts, run }: Case, schedulerIn: (dir: string) => Scheduler) {
    const dir = mkdtempSync(join(cluster.shared, 'case-'))
    for (const [name, text] of Object.entries(scripts)) writeFileSync(join(dir, name), text)
    const scheduler = schedulerIn(dir)
    const ids = await run(scheduler, (name) =>
      vi.waitFor(() => expect(existsSync(join(dir, name))).toBe(true), PATIENCE_MS),
    )
    for (const id of ids) await scheduler.ended(id)
    return filesIn(dir, ids)
  }

  test.concurrent.for(cases)('$name', async (each, { expect }) => {
    const [real, local, lodged] = await Promise.all([
      outcomeOf(each, realScheduler),
      outcomeOf(each, (dir) => peerbatchAt(1, dir)),
      outcomeOf(each, (dir) => peerbatchAt(2, dir)),
    ])
    expect(Object.values(real).join('')).toMatch(each.shows)
    expect.soft(lodged).toEqual(real)
    // Only a cluster can be asked what it has given a job.
    expect.soft(local).toEqual({ ...real, granted: undefined })
  })

  if (kind !== 'slurm') return
  // Slurm itself would take over a minute to end a job.
  test.concurrent.for([1, 2])("a script's log says that its time was up, at site %i", async (site, { expect }) => {
    const script = '#!/bin/sh\n#SBATCH -t 0:01\ntrap "" TERM; sleep 600\n'
    const each = { scripts: { 'job.sh': script }, run: async ({ submit }) => [await submit('job.sh')] } as Case
    expect((await outcomeOf(each, (dir) => peerbatchAt(site, dir)))['slurm-<job 0>.out']).toBe(
      'slurmstepd: error: *** JOB <id> ON <host> CANCELLED AT <date> DUE TO TIME LIMIT ***\n',
    )
  })
})

test.concurrent.for(WRITTEN_CASES)(
  'a $kind script finds its variables, and leaves its logs',
  async ({ script, logs }, { expect }) => {
    const dir = dirname(federation.scratch('a.sh'))
    writeFileSync(join(dir, 'a.sh'), `#!/bin/sh\n${script}\n`)
    const { submit, ended } = peerbatchAt(1, dir)
    const id = await submit('a.sh')
    await ended(id)
    const { 'a.sh': _script, ...left } = JSON.parse(JSON.stringify(filesIn(dir, [])).replaceAll(id, 'ID'))
    expect(left).toEqual(logs)
  },
)
