/** What the clusters of test/real are too small to show. The answers are written after the commands' formats. */
import { spawnSync } from 'node:child_process'
import { mkdirSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { planLaunch } from '../../../../node/execution/launch-plan.ts'
import { loadOf, machineOf } from '../../../../node/runners/batch/capacity.ts'
import { commandRunner } from '../../../../node/runners/batch/commands.ts'
import { verdictOnEnding } from '../../../../node/runners/batch/job-ending.ts'
import { openQueue } from '../../../../node/runners/batch/systems.ts'
import { startScript } from '../../../../node/runners/batch/wrapper.ts'
import { Runner, Runners } from '../../../../protocols/runners.ts'
import { newAttempt, PLAIN_LAUNCH, scratchFolder } from '../test-runner.ts'

function answering(runner: object, answers: Record<string, string[]>) {
  const config = Runner.parse(runner)
  return { config, queue: openQueue(config, async ([command]) => `${answers[command]?.join('\n') ?? ''}\n`) }
}

test('a Slurm partition is loaded by the part of each job that lies on its hosts, and by those that are down', async () => {
  const { config, queue } = answering(
    { kind: 'slurm', partition: 'gpu' },
    {
      sinfo: [
        'g08|gpu|32|64000|mixed|2-00:00:00|gpu:a100:4(S:0-1)|up|',
        'g09|gpu|32|64000|idle~|2-00:00:00|gpu:a100:4(S:0-1)|up|',
        'g10|gpu|64|32000|idle*|2-00:00:00|gpu:a100:2|up|',
        'c1|cpu*|128|512000|idle|infinite|(null)|up|',
      ],
      squeue: [
        '1|RUNNING|None|1-02:03:04|cpu=16,mem=8G,node=4|gres:gpu:a100:2|N/A|2G|c1,g[07-09]|all|a|b|',
        '2|RUNNING|None|5:00|cpu=8,node=1|N/A|N/A|0|c1|cpu|elsewhere|',
        '3_1|PENDING|Priority|UNLIMITED|cpu=2,mem=64000M,node=1|N/A|gres/gpu=3|0||cpu,gpu|array|',
        '4|PENDING|Dependency|5:00|cpu=2,node=1|N/A|N/A|0||gpu|later|',
        '5|PENDING|Resources|5:00|cpu=2,node=1|N/A|N/A|0||cpu|elsewhere|',
        '6|OUT_OF_MEMORY|OutOfMemory|5:00|cpu=2,node=1|N/A|N/A|0|g08|gpu|greedy|',
      ],
    },
  )
  const [inventory, jobs] = [await queue.describe(), await queue.list()]
  expect(machineOf(inventory, config, {})).toMatchObject({
    cpus: 64,
    memoryMiB: 64_000,
    gpuType: 'a100',
    cluster: { nodes: 3, total: { cpus: 128, gpus: 10 }, maxTimeSeconds: 2 * 86_400 },
  })
  expect(loadOf(inventory, jobs)).toEqual({
    running: [
      { cpus: 64, memoryMiB: 32_000, gpus: 2 },
      { cpus: 8, memoryMiB: 4096, gpus: 4, limitMs: 93_784_000 },
    ],
    waiting: [{ cpus: 2, memoryMiB: 0, gpus: 3 }],
  })
  const verdict = verdictOnEnding(jobs[5].ending, { job: { memoryMiB: 2048 } }, queue.title)
  expect(verdict).toEqual({ result: 'failed', reason: expect.stringMatching(/^memory limit of 2 ?Gi?B? reached$/) })
})

test('each task of a waiting Grid Engine array counts, with its memory per slot', async () => {
  const { queue } = answering(
    { kind: 'gridengine' },
    {
      qstat: [
        '<job_info><queue_info></queue_info><job_info><job_list state="pending">',
        '<JB_job_number>7</JB_job_number><JB_name>a</JB_name><state>qw</state><slots>4</slots><tasks>1,4-10:3</tasks>',
        '<hard_request name="h_vmem">1.5G</hard_request><hard_request name="h_rt">1:00:30</hard_request>',
        '</job_list></job_info></job_info>',
      ],
    },
  )
  expect(await queue.list()).toMatchObject(
    Array(4).fill({ state: 'waiting', cpus: 4, memoryMiB: 6144, limitMs: 3_630_000 }),
  )
  await expect(answering({ kind: 'gridengine' }, {}).queue.list()).rejects.toThrow('no listing')
})

test("HTCondor's hold for memory is the task's doing, and a person's hold is waited out", async () => {
  const held = (code: number, why: string) => `1.0\t5\t1\t128\tundefined\tundefined\tundefined\t${code}\t${why}\tjob`
  const { queue } = answering(
    { kind: 'htcondor' },
    { condor_q: [held(34, 'over cgroup memory limit'), held(1, 'via condor_hold')] },
  )
  expect(await queue.list()).toMatchObject([{ state: 'stuck', ending: { cause: 'memory' } }, { state: 'deferred' }])
})

test('a command that hangs or meets a limit on jobs is tried again, and one that refuses is not', async () => {
  const failing = (text: string) => commandRunner(['sh', '-c'])([`echo '${text}' >&2; exit 1`])
  await expect(commandRunner([], 50)(['sleep', '1000'])).rejects.toMatchObject({ isTransient: true })
  const policy = 'Batch job submission failed: Job violates accounting/QOS policy (job submit limit, size and/or time)'
  const verdicts = {
    [`QOSMaxSubmitJobPerUserLimit\n${policy}`]: true,
    [`AssocGrpSubmitJobsLimit\n${policy}`]: true,
    [`QOSMaxWallDurationPerJobLimit\n${policy}`]: false,
    [`QOSMinGRES\n${policy}`]: false,
    'Slurm backup controller in standby mode': true,
    'Rate limit exceeded, please retry momentarily': true,
    'Required partition not available (inactive or drain)': true,
    [`${'A long greeting from the site. '.repeat(20)} MaxJobCount limit reached`]: true,
    'Invalid account or account/partition combination specified': false,
  }
  for (const [text, isTransient] of Object.entries(verdicts)) {
    await expect(failing(`sbatch: error: ${text}`), text).rejects.toMatchObject({ isTransient })
  }
})

test.each([
  ['QOSMinGRES', 'stuck'],
  ['QOSMinCpuNotSatisfied', 'stuck'],
  ['MaxMemPerLimit', 'stuck'],
  ['AccountNotAllowed', 'stuck'],
  ['QOSNotAllowed', 'stuck'],
  ['InvalidAccount', 'waiting'],
  ['QOSMaxJobsPerUserLimit', 'deferred'],
])('a Slurm job that is pending for %s is %s', async (reason, state) => {
  const { queue } = answering({ kind: 'slurm' }, { squeue: [`1|PENDING|${reason}|5:00|cpu=1|N/A|N/A|0||main|job|`] })
  expect(await queue.list()).toMatchObject([{ state }])
})

test('HTCondor slots that share neither folders nor accounts with the node are left out, with the cause', async () => {
  const slot = (files, accounts, host) => [files, accounts, host, 4, 8000, 0, 'Unclaimed'].join('\t')
  const foreign = [slot('far', 'lab.org', 'far'), slot('lab.org', 'other.org', 'strange')]
  const describe = (condor_status) =>
    answering({ kind: 'htcondor' }, { condor_status, condor_config_val: ['lab.org', 'Lab.org'] }).queue.describe()
  expect(await describe([slot('LAB.org', 'lab.org', 'near'), slot('lab.org', '*', 'open'), ...foreign])).toMatchObject({
    hosts: [{ name: 'near' }, { name: 'open' }],
    leftOut: expect.stringContaining('far (one of 2 such slots) has FILESYSTEM_DOMAIN far'),
  })
})

test('a command that cannot be started is tried again if the machine is short of something, and else is refused', async () => {
  await expect(commandRunner([])(['true', 'a\0b'])).rejects.toMatchObject({ name: 'CommandError', isTransient: false })
  const withoutDescriptors = `
    import { openSync } from 'node:fs'
    import { commandRunner } from './dist/node/runners/batch/commands.js'
    try {
      for (;;) openSync('/dev/null')
    } catch {}
    commandRunner([])(['true']).catch((error) => process.exit(error.isTransient ? 7 : 1))`
  const node = [process.execPath, '--input-type=module', '--eval', withoutDescriptors]
  expect(spawnSync('sh', ['-c', 'ulimit -n 100; exec "$@"', 'sh', ...node]).status).toBe(7)
})

test('any argument and any variable reach the task as they are', () => {
  const area = scratchFolder()
  mkdirSync(join(area, 'task'))
  const text = fc.string({ unit: fc.constantFrom(...'\'"\\$`\n\r #;{}()*!=-aé') })
  const isUnchanged = (value: string, args: string[]) => {
    const launch = { ...PLAIN_LAUNCH, attempt: newAttempt(), env: { VALUE: value } }
    const command = ['sh', '-c', 'printf "%s\\0" "$VALUE" "$@"', 'sh', ...args]
    const input = startScript(
      planLaunch({ ...launch, command }, { account: { kind: 'runner' }, workspace: area }),
      false,
    )
    const { stdout } = spawnSync('sh', ['-c', 'sh -s 3> /dev/null'], { input, encoding: 'utf8' })
    expect(stdout.split('\0')).toEqual([value, ...args, ''])
  }
  fc.assert(fc.property(text, fc.array(text), isUnchanged), { seed: 1, numRuns: 50 })
})

test('two runners need two names, and a partition cannot carry an option', () => {
  const complaint = (...runners: object[]) => Runners.safeParse(runners).error?.issues[0]?.message
  expect(complaint({ kind: 'slurm' }, { kind: 'slurm', name: 'gpu' }, { kind: 'local' })).toBeUndefined()
  expect(complaint({ kind: 'slurm' }, { kind: 'slurm' })).toBe('two runners are named slurm: give one a name')
  expect(complaint({ kind: 'gridengine', partition: '-h' })).toMatch(/^expected one name/)
})

test("Grid Engine is asked for GPUs by the site's name for them, and never for fewer CPUs than a job needs", async () => {
  const commands = []
  const run = async (command) => String(commands.push(command.join(' ')) && '')
  const queue = openQueue(Runner.parse({ kind: 'gridengine', gpuResource: 'cards' }), run)
  const job = { name: 'a', script: '/a', log: '/b', cpus: 1, memoryMiB: 0, gpus: 2, nodes: 1, options: [] }
  await queue.submit(job)
  await queue.submit({ ...job, options: ['-l', 'ngpus=2'] })
  expect(commands.map((command) => command.match(/-l \S+/g))).toEqual([['-l cards=2'], ['-l ngpus=2']])
  await expect(queue.submit({ ...job, cpus: 2 })).rejects.toThrow('2 CPUs need a parallel environment')
})
