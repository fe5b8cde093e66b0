/** What a researcher does every day, through the command line, at a home and at a host that sandboxes its guests. */
import { execFileSync, spawnSync } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { expectAgreement, TIMED } from '../node/runners/gnu-time.ts'
import { Lab, type Site } from '../support/lab.ts'
import { PEERBATCH, peerbatch } from '../support/testnet.ts'

const lab = new Lab()
const notified = join(lab.dir, 'notified')
let home: Site
let host: Site

beforeAll(async () => {
  const command = `printf '%s %s %s\\n' "$PEERBATCH_JOB_ID" "$PEERBATCH_JOB_STATE" "$PEERBATCH_NOTIFY" >> ${notified}`
  home = await lab.add('home', { cpus: 4, settings: `notify: { command: ${JSON.stringify(command)} }\n` })
  host = await lab.add('host', { cpus: 2 })
})
afterAll(() => lab.end())

const cli = (args: string[], cwd = lab.dir, env = {}) =>
  peerbatch(args, { cwd, env: { PEERBATCH_DIR: home.dir, ...env } })
const ended = (jobId: string) => home.call('job.wait', { jobId })
const filesWith = (text: string) => String(spawnSync('grep', ['-rlaF', '-D', 'skip', text, lab.dir]).stdout)

/** Resolves once the job has ended, with what each task printed. */
async function run(args: string[], cwd?: string, env?: object) {
  const { code, stdout, stderr } = await cli(['submit', ...args], cwd, env)
  expect(code, stderr).toBe(0)
  const jobId = stdout.trim()
  await ended(jobId)
  const tasks = await home.tasks(jobId)
  const logOf = async ({ step, index }) =>
    (await home.call('task.logs', { jobId, step: step ?? undefined, index })).text
  return {
    jobId,
    stderr,
    tasks,
    printed: await Promise.all(tasks.map(logOf)),
    reused: tasks.map((task) => task.reusedFrom !== null),
  }
}

test.concurrent.for(['home', 'host'])("usage at %s agrees with GNU time, for a task's children too", async (site) => {
  const asked = ['--site', site, '--mem', '1G', '--time', '1h']
  const { jobId, tasks, printed } = await run([...asked, '--', 'sh', '-c', TIMED])
  expectAgreement(tasks[0], printed[0])
  expect((await cli(['status', jobId])).stdout).toMatch(
    /used +[\d.]+ of 1 CPU on average; memory up to 2\d\d.* of 1 ?G.*; time up to .* of 1h/,
  )
})

test.concurrent('a sweep with more values runs only those, and has all its results once the first job is deleted', async () => {
  const cwd = lab.folder(`echo 'echo "$1" > out; od -N8 -An -tx8 /dev/urandom' > fit.sh`)
  const sweep = (values: string, ...flags: string[]) =>
    run([...flags, '--sweep', `state=${values}`, '--', 'sh', 'fit.sh', '{state}'], cwd)
  const first = await sweep('-1,=2+2,x,x', '--site', 'host')
  const second = await sweep('new,-1,x,=2+2,x,x', '--reuse', first.jobId, '--time', '1h')
  expect(second.reused).toEqual([false, true, true, true, true, false])
  expect(second.printed.slice(1, 5)).toEqual([0, 2, 1, 3].map((index) => first.printed[index]))
  expect(second.stderr).toContain(`reused 4 tasks of job ${first.jobId}; 2 to run`)

  await home.call('job.delete', { jobId: first.jobId })
  await cli(['fetch', second.jobId, '--to', 'results'], cwd)
  expect(execFileSync('sh', ['-c', 'cat results/*/out'], { cwd, encoding: 'utf8' })).toBe('new\n-1\nx\n=2+2\nx\nx\n')
  const rows = (await cli(['tasks', second.jobId, '--csv'])).stdout
    .trim()
    .split('\n')
    .map((line) => line.split(','))
  expect(rows[0].slice(0, 5)).toEqual(['index', 'parameters.state', 'state', 'site', 'exitCode'])
  expect(rows.slice(1).map((row) => row[1])).toEqual(['new', '-1', 'x', "'=2+2", 'x', 'x'])
  expect(rows[2].slice(2, 5)).toEqual(['succeeded', 'host', '0'])

  expect((await sweep('x', '--reuse', second.jobId)).reused).toEqual([true])
  writeFileSync(join(cwd, 'fit.sh'), 'echo changed')
  expect((await sweep('x', '--reuse', second.jobId)).printed).toEqual(['changed\n'])
})

test.concurrent('a task is not reused if it reads an index that has shifted, or a file at home that has changed', async () => {
  const cwd = lab.folder(`echo 'echo $PEERBATCH_TASK_INDEX; cat "$1"' > show.sh; echo a > a; echo b > b; echo c > c`)
  const sweep = (names: string[], ...flags: string[]) =>
    run([...flags, '--sweep', `file=${names.map((name) => join(cwd, name))}`, '--', 'sh', 'show.sh', '{file}'], cwd)
  const { jobId } = await sweep(['a', 'b', 'c'])
  writeFileSync(join(cwd, 'b'), 'B\n')
  const second = await sweep(['a', 'b', 'a', 'c'], '--reuse', jobId)
  expect([second.reused, second.printed]).toEqual([
    [true, false, false, false],
    ['0\na\n', '1\nB\n', '2\na\n', '3\nc\n'],
  ])
})

test.concurrent("a workflow's step is reused only if all that it needs was", async ({ expect }) => {
  const cwd = lab.folder()
  const workflow = (values: string[], ...flags: string[]) => {
    const steps = {
      seed: { script: 'od -N8 -An -tx8 /dev/urandom > out' },
      fit: { needs: ['seed'], sweep: { c: values }, script: 'echo $PEERBATCH_PARAM_C $(cat seed/0/out) | tee out' },
      score: {
        needs: [{ step: 'fit', taskByTask: true }],
        array: `0-${values.length - 1}`,
        script: 'cat fit/*/out | tee out',
      },
      report: { needs: ['score'], script: 'cat score/*/out', notify: 'report' },
    }
    writeFileSync(join(cwd, 'job.yaml'), JSON.stringify({ steps }))
    return run([...flags, 'job.yaml'], cwd)
  }
  const first = await workflow(['a', 'b'])
  const second = await workflow(['z', 'b', 'c'], '--reuse', first.jobId)
  expect(second.reused).toEqual([true, false, true, false, false, true, false, false])
  const seed = first.printed[1].slice(2)
  expect(second.printed.at(-1)).toBe(`z ${seed}b ${seed}c ${seed}`)
  expect((await workflow(['z', 'b', 'c'], '--reuse', second.jobId)).reused).not.toContain(false)
  await expect.poll(() => readFileSync(notified, 'utf8').match(/ succeeded report\n/g)).toHaveLength(3)
})

test.concurrent('each line of a file is a task, which gets the files that it names', async () => {
  const cwd = lab.folder('echo 1 2 > a; echo 3 4 > b')
  const lines = ["awk '{print $2}' a; ls", '', '# a comment', 'echo {1..3} {index} {{line}} \\', '  $(cat b)']
  writeFileSync(join(cwd, 'commands'), `\uFEFF${lines.join('\r\n')}`)
  const first = await run(['--site', 'host', '--each-line', 'commands'], cwd)
  expect(first.printed).toEqual(['2\na\n', '1 2 3 {index} {{line}} 3 4\n'])

  const args = [PEERBATCH, 'submit', '--dir', home.dir, '--each-line', '-', '--reuse', first.jobId]
  const { stderr } = spawnSync(process.execPath, args, { cwd, input: `cat a b\n${lines[0]}\n`, encoding: 'utf8' })
  expect(stderr).toContain(`reused 1 task of job ${first.jobId}; 1 to run`)
})

test.concurrent('delete lists the jobs that its filters choose, and removes them only when told to', async () => {
  const submit = async (name: string, program: string) => {
    const { jobId } = await home.call('job.submit', { spec: { name, command: [program] } })
    return (await ended(jobId)).jobId
  }
  const [bad, good, other] = await Promise.all([
    submit('try/1.a', 'false'),
    submit('try/2.a', 'true'),
    submit('try/3-a', 'false'),
  ])
  const filters = ['delete', '--state', 'failed', '--name', 'try*.a']
  const asked = await cli(filters)
  expect([asked.code, asked.stdout.trim().split('\n').length, asked.stdout.includes(bad)]).toEqual([2, 2, true])
  expect((await cli([...filters, '--older-than', '1h', '--yes'])).stderr).toBe('no ended job matches\n')
  expect((await cli([...filters, '--older-than', '6M', '--yes'])).stderr).toContain('months or minutes')
  expect((await cli([...filters, '--yes'])).stdout).toContain(`deleted job ${bad}`)
  const left = (await home.call('job.list')).jobs.map(({ jobId }) => jobId)
  expect([bad, good, other].map((jobId) => left.includes(jobId))).toEqual([false, true, true])
})

test('a secret outlives restarts, shows nowhere and is erased with the end of its job, which is told once', async () => {
  const env = { API_KEY: randomUUID() }
  const text = '$(touch ran); -x "quoted"'
  const script = 'echo "key $API_KEY"; printf %s "$API_KEY" | rev; [ {index}$PEERBATCH_ATTEMPT != 11 ]'
  expect(await cli(['submit', '--secret', 'API_KEY', '--', 'echo', env.API_KEY], lab.dir, env)).toMatchObject({
    code: 2,
  })
  const blocker = await home.submit('--site host --cpus 2', 'sleep 600')
  await expect.poll(async () => (await home.tasks(blocker))[0].state).toBe('running')
  const flags = ['--secret', 'API_KEY', '--notify', text, '--site', 'host', '--array', '0-1']
  const jobId = (await cli(['submit', ...flags, '--', 'sh', '-c', script], lab.dir, env)).stdout.trim()
  await expect.poll(async () => (await home.tasks(jobId))[0].state).toBe('queued')
  await cli(['backup', '--dir', home.dir, '--to', join(lab.dir, 'backup')])
  expect([existsSync(join(lab.dir, 'backup')), filesWith(env.API_KEY)]).toEqual([
    true,
    `${join(home.folder.secrets, jobId)}\n`,
  ])
  await Promise.all([home, host].map((site) => site.node.end('SIGKILL')))
  await Promise.all([home.start(), host.start()])
  await home.call('job.cancel', { jobId: blocker })

  const { counts, reason } = await ended(jobId)
  expect(counts, reason).toMatchObject({ succeeded: 1, failed: 1 })
  const printed = `key ${'*'.repeat(36)}\n${[...env.API_KEY].reverse().join('')}`
  expect([(await home.logs(jobId)).trim(), filesWith(env.API_KEY)]).toEqual([printed, ''])
  expect(await cli(['retry', jobId], lab.dir, env)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('--secret API_KEY'),
  })
  await cli(['retry', jobId, '--secret', 'API_KEY', '--site', 'home'], lab.dir, env)
  expect((await ended(jobId)).state).toBe('succeeded')
  expect([(await home.logs(jobId, '--task', '1')).trim(), filesWith(env.API_KEY)]).toEqual([printed, ''])
  await expect
    .poll(() =>
      readFileSync(notified, 'utf8')
        .split('\n')
        .filter((line) => !line.endsWith(' report')),
    )
    .toEqual([`${jobId} failed ${text}`, `${jobId} succeeded ${text}`, ''])
})
