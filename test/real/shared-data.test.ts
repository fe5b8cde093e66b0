/** `--shared` and `--dataset` through the command line, on sandboxed sites. */
import { appendFileSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { Lab, type Site } from '../support/lab.ts'

const lab = new Lab()
const reads = join(lab.dir, 'reads')
let home: Site

beforeAll(async () => {
  mkdirSync(reads)
  writeFileSync(join(reads, 'a.txt'), 'reads\n')
  home = await lab.add('home')
  await lab.add('archive', { settings: `datasets: { reads: ${reads} }\n` })
})
afterAll(() => lab.end())

test('a job goes to the site that has its dataset, with its shared input and the script that it names', async () => {
  const cwd = lab.folder(
    `mkdir ref; echo ref > ref/genome; echo 'cat "$@" > out; echo $PEERBATCH_SITE >> out' > job.sh`,
  )
  const flags = '--wait --to results --array 1-2 --dataset reads --shared ref'.split(' ')
  const ran = await home.cli(['submit', ...flags, '--', 'sh', 'job.sh', 'ref/genome', 'reads/a.txt'], cwd)
  expect(ran.code, ran.stderr).toBe(0)
  expect(readdirSync(join(cwd, 'results/2'))).toEqual(['out'])
  expect(readFileSync(join(cwd, 'results/2/out'), 'utf8')).toBe('ref\nreads\narchive\n')
})

test('a job file and JSON-RPC name them too, also in a step', async () => {
  const step = { script: 'cat in reads/a.txt; ! touch in', datasets: ['reads'] }
  const cwd = lab.folder('echo in > in')
  writeFileSync(join(cwd, 'job.yaml'), JSON.stringify({ steps: { one: { ...step, shared: ['in'] } } }))
  const { spec } = JSON.parse((await home.cli(['submit', '--dry-run', '--json', 'job.yaml'], cwd)).stdout)
  expect(spec.steps.one.inputs).toMatchObject([{ path: 'in', shared: true }])
  expect((await home.cli(['submit', '--wait', 'job.yaml'], cwd)).code).toBe(0)
  const { jobId } = await home.call('job.submit', {
    spec: { ...step, shared: [{ path: 'in', sha256: spec.steps.one.inputs[0].sha256 }] },
  })
  expect(await home.call('job.wait', { jobId })).toMatchObject({ state: 'succeeded' })
})

test('a dataset that no site has is named, and one that is a path or clashes with an input is refused', async () => {
  const jobId = await home.submit('--dataset raeds', 'true')
  await expect.poll(async () => (await home.call('job.get', { jobId })).reason).toContain('lacks the dataset raeds')
  const cwd = lab.folder('mkdir reads')
  for (const [flags, words] of [
    ['--dataset /data/reads', 'is no path'],
    ['--dataset reads --inputs reads', 'rename the input'],
  ]) {
    const refused = await home.cli(['submit', ...flags.split(' '), '--', 'true'], cwd)
    expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining(words) })
  }
})

test('a site does not start with a dataset that holds its own folder', async () => {
  await home.node.end()
  appendFileSync(home.folder.config, `datasets: { all: ${lab.dir} }\n`)
  expect(await home.cli(['start'])).toMatchObject({ code: 2, stderr: expect.stringContaining('tasks would see into') })
})
