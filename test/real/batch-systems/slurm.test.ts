import { execFileSync } from 'node:child_process'
import { existsSync, mkdirSync, readFileSync, watch, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { GATE, open } from '../../node/runners/contract.ts'
import { expectAgreement, TIMED } from '../../node/runners/gnu-time.ts'
import { scratchFolder } from '../../node/runners/test-runner.ts'
import { peerbatch } from '../../support/testnet.ts'
import { useCluster } from './cluster.ts'
import { counted, keepsTheBatchContract, needing, prefixThat } from './contract.ts'
import { type Settings, TestBatchRunner } from './test-runner.ts'

const cluster = useCluster('slurm')
const start = (settings?: Settings) => new TestBatchRunner(cluster, settings).start()
const GUEST = { origin: { site: 'elsewhere', user: 'owner', isGuest: true } }

keepsTheBatchContract(cluster)

test('200 withdrawals raced against starts: each task is either released or run, once', async ({ annotate }) => {
  const site = await start()
  await site.occupy(cluster.cpus)
  await expect.poll(() => site.load?.running).toHaveLength(1)
  const script = 'echo $NUMBER >> "$OUT/runs"'
  const attempts = Array.from({ length: 200 }, (_, number) => site.launch({ script, env: { NUMBER: `${number}` } }))
  await expect.poll(() => site.jobs('peerbatch'), { interval: 500 }).toHaveLength(attempts.length)

  // Slurm opens a job's log just before it starts the wrapper. The withdrawal follows within 20 ms.
  for (const [number, attempt] of attempts.entries()) {
    const folder = site.jobFolders().find((name) => name.startsWith(attempt))
    const watcher = watch(join(site.scratch, 'jobs', String(folder)), () => {
      watcher.close()
      setTimeout(() => site.runner.send([{ type: 'withdraw', attempt }]), number % 20)
    })
  }
  open(site)
  const results = []
  for (const attempt of attempts) results.push((await site.ended(attempt)).result)
  await expect.poll(() => site.jobs('peerbatch')).toEqual([])

  const ran = results.flatMap((result, number) => (result === 'released' ? [] : `${number}`))
  expect(results.filter((result) => result !== 'released' && result !== 'succeeded')).toEqual([])
  expect(site.lines('runs').sort()).toEqual(ran.sort())
  await annotate(`${ran.length} ran, ${attempts.length - ran.length} were released`)
})

test("a preemption and a failed compute host are the site's faults, even if the task exits with 0", async () => {
  const site = await start()
  const task = { script: `trap 'exit 0' TERM; echo >> "$OUT/runs"; ${GATE}` }
  const preempted = site.launch(task)
  await expect.poll(() => site.lines('runs')).toHaveLength(1)
  await cluster.run('sbatch', '--partition=urgent', '--exclusive', '--output=/dev/null', '--wrap=true')
  expect(await site.ended(preempted)).toMatchObject({ result: 'fault', reason: 'Slurm preempted the job' })

  const stranded = site.launch(task)
  await expect.poll(() => site.lines('runs')).toHaveLength(2)
  await cluster.run('scontrol', 'update', 'NodeName=n1', 'State=DOWN', 'Reason=test')
  expect(await site.ended(stranded)).toMatchObject({ result: 'fault', reason: "Slurm lost the job's compute host" })
  await expect.poll(() => site.load?.running).toEqual([{ cpus: cluster.cpus, memoryMiB: 8000, gpus: 0 }])
  open(site)
  await cluster.run('scontrol', 'update', 'NodeName=n1', 'State=RESUME')
  await expect.poll(() => site.load?.running).toEqual([])
})

test('while its partition is down, a cluster counts as full and its jobs wait', async () => {
  const site = await start()
  await cluster.run('scontrol', 'update', 'PartitionName=main', 'State=DOWN')
  const attempt = site.launch(counted('once'))
  await expect.poll(() => site.jobs(attempt)).toMatchObject([{ state: 'deferred' }])
  await expect.poll(() => site.load?.running).toMatchObject([{ cpus: cluster.cpus }])
  await cluster.run('scontrol', 'update', 'PartitionName=main', 'State=UP')
  expect(await site.ended(attempt)).toMatchObject({ result: 'succeeded' })
})

test('a task waits in the node while its partition is draining', async () => {
  const site = await start()
  await cluster.run('scontrol', 'update', 'PartitionName=main', 'State=DRAIN')
  const attempt = site.launch(counted('once'))
  await expect.poll(() => site.outcomes.get(attempt) ?? site.runner.warnings()[0]).toBeDefined()
  const warnings = site.runner.warnings()
  await cluster.run('scontrol', 'update', 'PartitionName=main', 'State=UP')
  expect(warnings).toEqual([expect.stringContaining('inactive or drain')])
  expect(await site.ended(attempt)).toMatchObject({ result: 'succeeded' })
})

test('a job that shows InvalidAccount keeps its place until Slurm refuses that account', async () => {
  const [removed, checks] = ['removed', 'checks'].map((name) => join(cluster.shared, name))
  // This release shows that reason only with an accounting database.
  const misleading = `case "$*" in
    squeue*) real "$@" | sed 's/|PENDING|[^|]*/|PENDING|InvalidAccount/'; exit ;;
    *--test-only*) [ ! -e '${removed}' ] || { echo 'allocation failure: Invalid account specified' >&2; exit 1; }
      echo >> '${checks}' ;;
  esac`
  const site = await start({ runner: { ...prefixThat(cluster, misleading), pollEvery: '0.1s', options: ['--hold'] } })
  const attempt = site.launch(counted('never'))
  await expect.poll(() => site.outcomes.has(attempt) || site.lines('../checks').length > 1).toBe(true)
  expect([site.outcomes.has(attempt), await site.jobs(attempt)]).toMatchObject([false, [{ state: 'deferred' }]])
  writeFileSync(removed, '')
  expect(await site.ended(attempt)).toMatchObject({ reason: expect.stringMatching(/never start.*Invalid account/) })
  await expect.poll(() => site.jobs(attempt)).toEqual([])
})

test('running and waiting tasks ride out a restart of the controller', async () => {
  const site = await start()
  const running = site.launch({ script: `${counted('a').script}; ${GATE}; exit 3`, ...needing({ cpus: cluster.cpus }) })
  await expect.poll(() => site.lines('runs')).toEqual(['a'])
  const waiting = site.launch(counted('b'))
  await expect.poll(() => site.jobs(waiting)).toHaveLength(1)
  await cluster.controller('stop')
  const late = site.launch(counted('c'))
  await expect
    .poll(() => site.runner.warnings())
    .toEqual([expect.stringContaining('Unable to contact slurm controller')])
  open(site)
  await cluster.controller('start')
  const outcomes = await Promise.all([running, waiting, late].map((attempt) => site.ended(attempt)))
  expect([outcomes.map(({ exitCode }) => exitCode), site.lines('runs').sort()]).toEqual([
    [3, 0, 0],
    ['a', 'b', 'c'],
  ])
})

test("a user's options reach Slurm, unless they are another system's; what it will never run ends at once", async () => {
  const site = await start()
  const withOptions = (system, ...options: string[]) =>
    site.run({ script: 'echo $SLURM_JOB_PARTITION', batch: { system, options } })
  const [own, foreign, refused, hopeless] = await Promise.all([
    withOptions('slurm', '--partition=urgent'),
    withOptions('gridengine', '-q', 'urgent'),
    withOptions('slurm', '--partition=none'),
    site.run({ command: ['true'], timeSeconds: 2 * 86_400 }),
  ])
  expect([site.text(own.stdout), site.text(foreign.stdout)]).toEqual(['urgent\n', 'main\n'])
  expect(refused).toMatchObject({ result: 'failed', reason: expect.stringMatching(/^cannot start.*invalid partition/) })
  expect(hopeless).toMatchObject({ result: 'fault', reason: 'Slurm will never start the job: PartitionTimeLimit' })
})

test("a guest's task runs in the guests' partition and account, in a sandbox that hides the cluster", async () => {
  const site = await start({ guests: { partition: 'urgent', account: 'visitors' }, isolation: 'bubblewrap' })
  const script = `echo $SLURM_JOB_PARTITION $SLURM_JOB_ACCOUNT; cat in > out; [ $(id -u) != 0 ] && [ ! -e '${cluster.dir}' ]`
  const [outcome, overdue] = await Promise.all([
    site.run({ ...GUEST, script, inputs: [site.input('in', 'text')] }),
    site.run({ ...GUEST, command: ['sleep', '1000'], timeSeconds: 1 }),
  ])
  expect([outcome.result, site.text(outcome.stdout)]).toEqual(['succeeded', 'urgent visitors\n'])
  expect(site.files(outcome)).toEqual({ out: 'text' })
  expect(overdue.reason).toBe('time limit of 1s reached')
})

test('a sandboxed task gets its secret, and its usage agrees with GNU time', async () => {
  const site = await start({ isolation: 'bubblewrap' })
  const script = `echo $KEY \${#KEY}; ${TIMED}`
  const secrets = { names: ['KEY'], home: 'home', placement: 1 }
  const { usage, stdout } = await site.run({ ...GUEST, script, env: { KEY: 'hunter22' }, secrets })
  const [masked, length] = site.text(stdout).split(/\s/)
  expect([masked, length]).toEqual(['********', '8'])
  expectAgreement(usage, site.text(stdout))
})

test('the reaper leaves no trace in a task, and a job runs where Perl does not', async () => {
  const setups = ['export LC_ALL=xx_XX', 'export PERL5OPT=-MAbsent']
  const sites = await Promise.all(setups.map((setup) => start({ runner: { setup } })))
  const script = 'printenv PERL_BADLANG; [ ! -e /proc/$$/fd/4 ] && exit 3'
  for (const outcome of await Promise.all(sites.map((site) => site.run({ script })))) {
    expect([outcome.exitCode, outcome.stdout, outcome.stderr]).toEqual([3, undefined, undefined])
    expect(outcome.usage.cpuSeconds).toBeGreaterThanOrEqual(0)
  }
})

const asNobody = () => [
  ...cluster.runner.submitPrefix,
  'setpriv',
  '--reuid=nobody',
  '--regid=nogroup',
  '--clear-groups',
]

test("a guest's job is held to its CPUs, away from another's, and reads only what every account may", async () => {
  const shown = join(cluster.shared, 'software')
  mkdirSync(shown)
  writeFileSync(join(shown, 'tool'), 'open\n')
  writeFileSync(join(shown, 'licence'), 'closed\n', { mode: 0o600 })
  // The jobs are those of an ordinary account, which owns both files.
  execFileSync('chown', ['-R', 'nobody:nogroup', shown])
  const submitPrefix = asNobody()
  const site = await start({ guests: { submitPrefix }, isolation: { kind: 'bubblewrap', paths: [shown] } })
  const script = `cat '${shown}'/* /etc/fstab; whoami
    taskset -c 0-1023 sed -n 's/^Cpus_allowed_list:\\s*//p' /proc/self/status; sleep 1000`
  const attempts = [1, 2].map(() => site.launch({ ...GUEST, script }))
  const output = async (attempt) => atob((await site.runner.readLog(attempt, 'stdout', 0))?.base64 ?? '')
  for (const attempt of attempts) await expect.poll(() => output(attempt)).toMatch(/\d\n$/)
  const outputs = await Promise.all(attempts.map(output))
  site.runner.send(attempts.map((attempt) => ({ type: 'kill', attempt })))
  expect(outputs).toEqual(Array(2).fill(expect.stringMatching(/^open\nguest\n\d+\n$/)))
  expect(outputs[0]).not.toBe(outputs[1])
  await expect.poll(() => site.jobs('peerbatch')).toEqual([])
})

test('a checkpointing guest under another account is copied, though its file is private, but not while it is open', async () => {
  const site = await start({ guests: { submitPrefix: asNobody() }, isolation: 'bubblewrap' })
  const script = 'umask 077; printf whole > state; sleep 5; exec > state; printf half; sleep 600'
  const checkpoint = { paths: ['state'], everyMs: 200, restored: 0, isSlice: true }
  const outcome = await site.run({ ...GUEST, script, checkpoint, graceMs: 5_000, timeSeconds: 7 })
  expect([outcome.stopped, site.files({ outputs: outcome.checkpoint?.tree })]).toEqual(['slice', { state: 'whole' }])
})

test("a task can span hosts or have GPUs, and another's GPUs are counted", async () => {
  const site = await start({ runner: { partition: 'wide' } })
  const total = { cpus: cluster.cpus + 2, memoryMiB: 9000, gpus: 2 }
  expect(site.machine).toMatchObject({ gpuDevices: ['0', '1'], gpuType: 'a100', cluster: { nodes: 2, total } })
  const [spread, accelerated] = await Promise.all([
    site.run({ script: 'srun printenv SLURMD_NODENAME | sort', ...needing({ nodes: 2 }) }),
    site.run({
      script: 'echo $CUDA_VISIBLE_DEVICES',
      env: { CUDA_VISIBLE_DEVICES: '7' },
      ...needing({ gpus: 2, gpuType: 'a100' }),
    }),
  ])
  const tasks = { system: 'slurm', options: [`--ntasks=${total.cpus}`, '--cpus-per-task=1'] }
  const ranks = await site.run({ script: 'echo $SLURM_JOB_NODELIST', batch: tasks, ...needing({ cpus: total.cpus }) })
  expect(site.text(ranks.stdout)).toBe('n[1-2]\n')
  expect([site.text(spread.stdout), site.text(accelerated.stdout)]).toEqual(['n1\nn2\n', '0,1\n'])
  const stranger = await cluster.run(
    'sbatch',
    '--parsable',
    '-pwide',
    '--gres=gpu:1',
    '-o/dev/null',
    '--wrap=sleep 1000',
  )
  await expect.poll(() => site.load?.running).toMatchObject([{ cpus: 1, gpus: 1 }])
  await cluster.run('scancel', stranger.trim())
})

test('init finds the cluster, and doctor runs test jobs through it', async () => {
  const dir = join(scratchFolder(), 'hpc')
  const env = { SLURM_CONF: join(cluster.dir, 'slurm.conf') }
  const init = ['init', '--dir', dir, '--name', 'hpc', '--outbound-only', '--rpc', '127.0.0.1:0', '--lend', 'all']
  const missing = await peerbatch([...init, '--runner', 'slurm'], { env: { PATH: '/nowhere' } })
  expect([missing.code, missing.stderr, existsSync(dir)]).toEqual([
    2,
    expect.stringContaining('sinfo is not on the PATH'),
    false,
  ])

  const { stderr } = await peerbatch([...init, '--runner', 'slurm'], { env })
  expect(stderr).toContain('Found Slurm: partition main, 1 host, 8 CPUs, jobs of up to 1d')
  expect(readFileSync(join(dir, 'site.yaml'), 'utf8')).toContain('- kind: slurm\n    partition: main\n')
  const { stdout } = await peerbatch(['doctor', '--dir', dir], { env })
  expect(stdout).toMatch(/^ok +slurm +a test job ran on .*\nok +slurm +a guest's test job ran on /m)
})
