/** What every batch runner promises, beyond what all runners do. */
import { existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test, vi } from 'vitest'
import { GATE, keepsTheRunnerContract, open } from '../../node/runners/contract.ts'
import { keepsTheSoftwareContract } from '../../node/runners/software-contract.ts'
import { PLAIN_LAUNCH } from '../../node/runners/test-runner.ts'
import { moduleTree } from '../../support/module-tree.ts'
import type { Cluster } from './cluster.ts'
import { type Settings, TestBatchRunner } from './test-runner.ts'

export const needing = (resources: object) => ({ resources: { ...PLAIN_LAUNCH.resources, ...resources } })
export const counted = (name: string) => ({ script: `echo ${name} >> "$OUT/runs"` })

/** A submit prefix that runs `lines` of shell instead, in which `real` is the command itself. */
export function prefixThat(cluster: Cluster, lines: string) {
  const script = `real() { '${cluster.runner.submitPrefix}' "$@"; }\n${lines}\nreal "$@"`
  return { submitPrefix: ['sh', '-c', script, 'prefix'] }
}

export function keepsTheBatchContract(cluster: Cluster) {
  const start = (settings?: Settings) => new TestBatchRunner(cluster, settings).start()
  keepsTheRunnerContract(start)
  keepsTheSoftwareContract(start)

  test('a checkpointing task that is moved is warned, and has its grace to save', async () => {
    const site = await start()
    // The child says when it is ready, as it would miss a SIGTERM that came before it had dropped the trap.
    const script = `trap 'sleep 0.3; echo saved > state; exit' TERM; { echo > "$OUT/ready"; exec sleep 600; } & wait`
    const checkpoint = { paths: ['state'], everyMs: 600_000, restored: 0, isSlice: true }
    const attempt = site.launch({ script, checkpoint, graceMs: 20_000 })
    await expect.poll(() => site.lines('ready')).toHaveLength(1)
    site.runner.send([{ type: 'kill', attempt, isMove: true }])
    const outcome = await site.ended(attempt)
    expect([outcome.result, site.files({ outputs: outcome.checkpoint?.tree })]).toEqual([
      'cancelled',
      { state: 'saved\n' },
    ])
  })

  test("other people's jobs are counted, and what waits behind them is withdrawn, killed or kept over a restart", async () => {
    const site = await start({ runner: { maxQueued: 7 } })
    const { cpus } = cluster
    expect(site.machine).toMatchObject({ cpus, cluster: { system: cluster.kind, total: { cpus }, maxQueued: 7 } })
    await site.occupy(cpus, 3_600)
    await expect.poll(() => site.load?.running).toMatchObject([{ cpus }])
    expect(site.load?.running[0]?.limitMs).toBeCloseTo(3_400_000, -6)
    await site.occupy(2)
    const [withdrawn, killed, kept] = ['withdrawn', 'killed', 'kept'].map((name) => site.launch(counted(name)))
    for (const id of [withdrawn, killed, kept])
      await expect.poll(() => site.jobs(id)).toMatchObject([{ state: 'waiting' }])
    const polls = site.polls
    await expect.poll(() => site.polls).toBeGreaterThan(polls + 1)
    expect(site.load?.waiting).toMatchObject([{ cpus: 2, limitMs: cluster.kind === 'slurm' ? 86_400_000 : undefined }])

    await site.runner.stop()
    await site.start()
    site.runner.send([
      { type: 'withdraw', attempt: withdrawn },
      { type: 'kill', attempt: killed },
    ])
    expect([await site.ended(withdrawn), await site.ended(killed)]).toEqual([
      { result: 'released' },
      { result: 'cancelled' },
    ])
    for (const id of [withdrawn, killed]) await expect.poll(() => site.jobs(id)).toEqual([])
    expect(await site.jobs(kept)).toHaveLength(1)
    open(site)
    await site.ended(kept)
    expect(site.lines('runs')).toEqual(['kept'])
    site.runner.send([withdrawn, killed, kept].map((attempt) => ({ type: 'forget', attempt })))
    await expect.poll(() => site.jobFolders()).toEqual([])
  })

  test("modules that the runner's setup makes known are loaded, also in a guest's sandbox", async () => {
    const { core, apps } = moduleTree(mkdtempSync(join(cluster.shared, 'modules-')))
    // The profile of whoever runs the tests may be slow.
    vi.stubEnv('HOME', cluster.shared)
    onTestFinished(() => void vi.unstubAllEnvs())
    const setup = `export MODULEPATH=${core} ZLIB_LEVEL=setup`
    const site = await start({ runner: { setup }, isolation: 'bubblewrap' })
    const task = {
      script: 'echo $(gcc) $(mpicc) $(appended) $CC $ZLIB_LEVEL; ls $APPS',
      modules: ['gcc/12', 'openmpi'],
    }
    const origins = [PLAIN_LAUNCH.origin, { site: 'lab', user: 'ada', isGuest: true }]
    const attempts = origins.map((origin) => site.launch({ ...task, env: { APPS: apps }, origin }))
    const printed = async (attempt: string) => atob((await site.ended(attempt)).stdout.content.base64)
    const [owners, guests] = await Promise.all(attempts.map(printed))
    expect(owners).toMatch(/^gcc-12 mpi-for-12 appended gcc-12 setup\n.*matlab/s)
    expect(guests).toBe('gcc-12 mpi-for-12 appended gcc-12 setup\ngcc\nopenmpi\n')
  })

  test("a guest's job names its home and user, whatever characters are in that name", async () => {
    const site = await start()
    const attempt = site.launch({ script: GATE, origin: { site: 'lab', user: 'ada, $(x)="é', isGuest: true } })
    await expect.poll(() => site.jobs(attempt)).toHaveLength(1)
    const [{ id }] = await site.jobs(attempt)
    const show = { slurm: ['scontrol', 'show', 'job'], gridengine: ['qstat', '-j'], htcondor: ['condor_q', '-long'] }
    const shown = await cluster.run(...show[cluster.kind], id)
    open(site)
    expect(shown).toContain('peerbatch: guest lab/ada%2C%20%24%28x%29%3D%22%C3%A9')
    expect(await site.ended(attempt)).toMatchObject({ result: 'succeeded' })
  })

  test('a guest is held to the disk that it asked for, beyond its inputs', async () => {
    const site = await start({ isolation: cluster.kind === 'slurm' ? 'bubblewrap' : 'none' })
    const origin = { site: 'lab', user: 'ada', isGuest: true }
    const run = (script, inputs = []) => site.run({ script, origin, inputs, ...needing({ diskMiB: 5 }) })
    const write = (mebibytes) => `head -c ${mebibytes}M /dev/zero`
    const [modest, large, ...others] = await Promise.all([
      run(`${write(4)} > out; ln out "$TMPDIR"; sleep 2`, [site.input('in', 'x'.repeat(6 * 2 ** 20))]),
      run(`${write(60)} > big; wc -c < big; rm big; ${write(60)} > big; true`),
      run(`for n in 1 2 3; do ${write(2)} > $n; done`),
      run(`for n in 1 2 3; do ${write(2)} > "$TMPDIR/$n"; done; chmod 0 "$TMPDIR/"; sleep 1000`),
      run(`exec 5> a 6> b; rm a b; ${write(3)} >&5; ${write(3)} >&6; sleep 1000`),
    ])
    expect(modest).toMatchObject({ result: 'succeeded', outputs: [{ path: 'out' }] })
    expect(Number(site.text(large.stdout))).toBeLessThanOrEqual(6 * 2 ** 20)
    expect([large, ...others]).toMatchObject(Array(4).fill({ result: 'failed', reason: 'disk limit of 5 MiB reached' }))
  })

  test('a submit that times out runs its task once, whether it had queued the job, had not, or does so later', async () => {
    const state = join(cluster.shared, 'doubt')
    // The first submit is lost, the second lands only with the third, and none is answered.
    const doubtful = `case $1 in sbatch | qsub | condor_submit)
      text=$(cat)
      echo >> '${state}'
      if [ "$(wc -l < '${state}')" -ge 3 ]; then for copy in 1 2; do echo "$text" | real "$@"; done; fi
      echo 'Socket timed out on send/recv operation' >&2; exit 1
    esac`
    const site = await start({ runner: prefixThat(cluster, doubtful) })
    const attempt = site.launch(counted('once'))
    expect(await site.ended(attempt)).toMatchObject({ result: 'succeeded' })
    await expect.poll(() => site.jobs(attempt)).toEqual([])
    expect(site.lines('runs')).toEqual(['once'])
  })

  test('one poll serves all jobs, and while the system does not answer nothing is offered, lost or doubled', async () => {
    const [down, calls] = ['down', 'calls'].map((name) => join(cluster.shared, name))
    const failing = `echo "$1" >> '${calls}'; [ ! -e '${down}' ] || [ $1 = id ] || { echo 'Unable to contact it' >&2; exit 1; }`
    const site = await start({ runner: prefixThat(cluster, failing) })
    const running = ['a', 'b', 'c'].map((name) => site.launch({ script: `${counted(name).script}; ${GATE}` }))
    await expect.poll(() => site.lines('runs')).toHaveLength(3)
    const listings = site.lines('../calls').filter((call) => ['squeue', 'qstat', 'condor_q'].includes(call))
    expect(listings.length).toBeLessThanOrEqual(site.polls + 2)

    writeFileSync(down, '')
    await site.runner.stop()
    await site.start()
    await expect.poll(() => site.load).toMatchObject({ running: [{ cpus: cluster.cpus }], waiting: [] })
    expect(site.runner.warnings()).toEqual([expect.stringContaining('Unable to contact it')])
    const late = site.launch(counted('d'))
    open(site)
    for (const id of running) expect(await site.ended(id)).toMatchObject({ result: 'succeeded' })
    expect(site.outcomes.has(late)).toBe(false)
    rmSync(down)
    await site.ended(late)
    expect(site.lines('runs').sort()).toEqual(['a', 'b', 'c', 'd'])
    await expect.poll(() => site.runner.warnings()).toEqual([])
  })

  test("a job that is cancelled or vanishes, a bad setup and a folder that hosts cannot use are the site's faults", async () => {
    const blind = `case $1 in sbatch | qsub | condor_submit)
      for word; do shift; set -- "$@" "$(printf %s "$word" | sed 's|wrapper.log|gone/log|')"; done
      sed 's|^output.*|output = /proc/gone/log|' | real "$@"; exit
    esac`
    const [site, unready, unseen] = await Promise.all([
      start({ runner: { setup: 'set -eu\nexport GREETING=hello' } }),
      start({ runner: { setup: 'echo no such module >&2; false' } }),
      start({ runner: prefixThat(cluster, blind) }),
    ])
    const others = Promise.all([unready, unseen].map((other) => other.run(counted('never'))))
    const vanished = site.run({ script: 'kill -KILL $PPID' })
    const victim = site.launch({
      script: `trap 'exit 0' TERM; echo "$GREETING" >> "$OUT/runs"; ${GATE}`,
      ...needing({ cpus: 2 }),
    })
    await expect.poll(() => site.lines('runs')).toEqual(['hello'])
    const [job] = await site.jobs(victim)
    expect(job).toMatchObject({ state: 'running', cpus: 2 })
    await site.queue.cancel([job.id])
    expect([await site.ended(victim), ...(await others)]).toMatchObject([
      {
        result: 'fault',
        reason: expect.stringMatching(/^(Slurm cancelled|Grid Engine ended|HTCondor removed) the job/),
      },
      { result: 'fault', reason: "the runner's setup ended with exit code 1: no such module" },
      { result: 'fault', reason: expect.stringMatching(/must be able to write|gone\/log/) },
    ])
    expect(await vanished).toMatchObject({
      result: 'fault',
      reason: expect.stringMatching(/no word of its end|failed 100/),
    })
    expect([unready, unseen].filter(({ scratch }) => existsSync(join(scratch, 'runs')))).toEqual([])
    await expect.poll(async () => (await site.jobs('peerbatch')).length).toBe(0)
  })
}
