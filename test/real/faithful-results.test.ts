// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are shell texts
/** A task's files and logs are the same whether it ran at home or in a peer's sandbox. */
import { execFileSync } from 'node:child_process'
import { existsSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as delay } from 'node:timers/promises'
import fc from 'fast-check'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { identify, listProcesses, signalProcess } from '../../node/execution/processes/process-table.ts'
import { runningWorker } from '../../node/runners/local/worker-process.ts'
import { Lab, type Site } from '../support/lab.ts'
import { plant, survey, trees } from '../support/trees.ts'

const lab = new Lab()
let home: Site
let host: Site

beforeAll(async () => {
  home = await lab.add('home')
  host = await lab.add('host')
})
afterAll(() => lab.end())

describe.each(['home', 'host'])('at %s', (site) => {
  const run = (flags, script, cwd = lab.folder()) => home.submit(`--site ${site} --wait --to got ${flags}`, script, cwd)

  test('random trees go in, pass to a later step, and come back equal', async () => {
    const cwd = lab.folder('mkdir data')
    for (const [at, tree] of fc.sample(trees, { seed: 1, numRuns: 30 }).entries()) plant(join(cwd, `data/${at}`), tree)
    const steps = {
      first: { inputs: ['data'], command: ['true'], outputs: ['data'] },
      second: { needs: ['first'], command: ['cp', '-a', 'first/0/data', 'copy'] },
    }
    writeFileSync(join(cwd, 'job.json'), JSON.stringify({ steps }))
    const ran = await home.cli(['submit', 'job.json', '--site', site, '--wait', '--to', 'got'], cwd)
    expect(ran.code, ran.stderr).toBe(0)
    const sent = survey(join(cwd, 'data'))
    for (const path of ['got/first/0/data', 'got/second/0/copy']) {
      expect(survey(join(cwd, path)).entries).toEqual(sent.entries)
    }
  })

  test('a link by an absolute path inside the folder survives, and one that points elsewhere fails the task', async () => {
    const cwd = lab.folder()
    const jobId = await run(
      '--outputs out',
      'mkdir -p out/9; ln -s "$PWD/out/9" out/best; touch x; ln -s ../x out/x',
      cwd,
    )
    expect(await home.tasks(jobId)).toMatchObject([
      { state: 'failed', reason: expect.stringContaining('link out/x points to ../x') },
    ])
    expect([readdirSync(join(cwd, 'got/out')), readlinkSync(join(cwd, 'got/out/best'))]).toEqual([['9', 'best'], '9'])
  })

  test('a log comes back whole', async () => {
    const jobId = await run('', 'seq 3000000')
    expect((await home.logs(jobId)) === String(execFileSync('seq', ['3000000'], { maxBuffer: 2 ** 25 }))).toBe(true)
  })

  test('a folder 300 levels deep comes back, and one past a limit fails the task with that limit', async () => {
    const cwd = lab.folder()
    const deep = 'd/'.repeat(300)
    await run('', `mkdir -p ${deep}; echo 42 > ${deep}f`, cwd)
    expect(readFileSync(join(cwd, 'got', deep, 'f'), 'utf8')).toBe('42\n')
    const long = 'mkdir -p $(seq -f level-%g-of-many -s / 300); touch a.txt'
    expect(await home.tasks(await run('--outputs a.txt', long))).toMatchObject([{ state: 'succeeded' }])
    expect((await home.tasks(await run('', long)))[0].reason).toContain('longer than 1024 characters')
  })

  test('$TMPDIR has room for the path of a socket', async () => {
    const jobId = await run('', `/usr/bin/python3 -c 'import multiprocessing as m; m.Manager()'; echo "$TMPDIR"`)
    expect(await home.tasks(jobId)).toMatchObject([{ state: 'succeeded' }])
    expect(existsSync((await home.logs(jobId)).trim())).toBe(false)
  })

  test('braces that are no placeholders reach the task as typed', async () => {
    expect(await home.logs(await run('', 'index=a; echo "{index}" "${index}"'))).toBe('{index} a\n')
    expect(await home.logs(await run('--array 12', 'index=a; echo {index} {{index}} ${{index}}'))).toBe(
      '12 {index} a\n',
    )
    const refused = await home.cli(['submit', '--array', '12,22', '--', 'bash', '-c', 'echo "${index}"'])
    expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining('write {index}') })
  })
})

test('a step that takes a link gets what it points to', async () => {
  const cwd = lab.folder()
  const steps = {
    train: { script: 'mkdir epoch-8 epoch-9; echo 9 > epoch-9/model; ln -s epoch-9 best' },
    test: { needs: [{ step: 'train', files: ['best/model'] }], script: 'cat train/0/best/model; ls train/0' },
  }
  writeFileSync(join(cwd, 'job.json'), JSON.stringify({ steps }))
  const jobId = (await home.cli(['submit', 'job.json', '--site', 'host', '--wait'], cwd)).stdout.trim()
  expect(await home.logs(jobId, '--step', 'test')).toBe('9\nbest\nepoch-9\n')
})

test('a file that the sandbox hides is not said to be missing', async () => {
  const file = join(lab.folder('echo true > tool; chmod +x tool'), 'tool')
  for (const command of [[file], ['cat', file]]) {
    const { stderr } = await home.cli(['submit', '--site', 'host', '--wait', '--', ...command])
    expect(stderr).toContain("lies outside what this site's sandbox shows")
  }
})

test.each([
  ['ends meanwhile', 'sleep 1', () => []],
  ['is frozen too', 'sleep 0.5; sleep 0.5', (worker) => descendantsOf(worker)],
])("a host's freeze is not counted against the time limit of a task that %s", async (_, script, others) => {
  const jobId = await home.submit('--site host --time 3s', script)
  await expect.poll(async () => (await home.tasks(jobId))[0].state, { interval: 5 }).not.toMatch(/pending|queued/)
  const worker = runningWorker(host.folder)
  const frozen = [identify(host.node.pid), worker, ...others(worker)]
  for (const one of frozen) signalProcess(one, 'SIGSTOP')
  // The freeze must outlast the limit.
  await delay(4_000)
  for (const one of frozen) signalProcess(one, 'SIGCONT')
  await home.cli(['wait', jobId])
  expect(await home.tasks(jobId)).toMatchObject([{ state: 'succeeded', attempts: 1 }])
})

function descendantsOf({ pid }, all = listProcesses()) {
  return all.filter(({ parent }) => parent === pid).flatMap((child) => [child, ...descendantsOf(child, all)])
}
