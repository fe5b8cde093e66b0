import { execFileSync } from 'node:child_process'
import { chmodSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { scratch } from '../../documents/scratch.ts'
import { sha256Of } from '../client/scripted-node.ts'
import { peerbatch } from './in-process.ts'

async function dryRun(cwd, line) {
  const { stdout, stderr, status } = await peerbatch(cwd, 'submit', '--dry-run', '--json', ...line.split(' '))
  expect(status, stderr).toBe(0)
  return JSON.parse(stdout)
}

async function staged(cwd, flags) {
  const { spec } = await dryRun(cwd, `${flags} -- true`)
  return spec.inputs.map(({ path, pattern }) => (pattern ? `${path} for ${pattern}` : path))
}

test('flags become a canonical spec, and the command stays untouched', async () => {
  const flags =
    '--name 007 --cpus 2 --mem 1.5G --gpus 1 --gpu-type a100 --time 1:30:00 --env A=b=c --outputs *.bin --retries 2 ' +
    '--require os=linux --require python=3.10 --when-unreachable wait --sweep c=1,02 --sweep d=x,y,z ' +
    '--max-parallel 4 --site a,b --site c --exclude-site d --cloud never'
  expect(await dryRun(scratch(), `${flags} -- run --json -- --dir {c}`)).toEqual({
    taskCount: 6,
    spec: {
      name: '007',
      command: ['run', '--json', '--', '--dir', '{c}'],
      env: { A: 'b=c' },
      inputs: [],
      outputs: ['*.bin'],
      resources: { cpus: 2, memoryMiB: 1536, gpus: 1, gpuType: 'a100', timeSeconds: 5400 },
      requires: { os: 'linux', labels: { python: '3.10' } },
      sweep: { c: ['1', '02'], d: ['x', 'y', 'z'] },
      maxParallel: 4,
      retries: 2,
      whenUnreachable: 'wait',
      placement: { sites: ['a', 'b', 'c'], excludeSites: ['d'], cloud: 'never' },
    },
  })
})

test("flags override a file, and each one's paths start from its own folder", async () => {
  const dir = scratch({
    'jobs/job.yaml': 'command: [a]\nenv: { A: 1, B: 2 }\nresources: { memory: 1G, cpus: 2 }\narray: 1-5\ninputs: [x]',
    'jobs/here.yaml': 'command: [a]\nworkdir: work',
    'jobs/x': 'beside the file',
    x: 'in the working folder',
    'rows.csv': 'c\n007\n',
  })
  expect((await dryRun(dir, 'jobs/job.yaml')).spec.inputs).toMatchObject([
    { path: 'x', sha256: sha256Of('beside the file') },
  ])
  expect((await dryRun(dir, 'jobs/here.yaml')).spec.workdir).toBe(join(dir, 'jobs/work'))
  expect(await dryRun(dir, '--mem 2G --sweep-file rows.csv --env B=3 --inputs x jobs/job.yaml')).toMatchObject({
    taskCount: 1,
    spec: {
      env: { A: '1', B: '3' },
      resources: { memoryMiB: 2048, cpus: 2 },
      sweep: [{ c: '007' }],
      inputs: [{ path: 'x', sha256: sha256Of('in the working folder') }],
    },
  })
})

test('placement flags bind every step, and lift no exclusion', async () => {
  const steps = {
    wide: { command: ['a'], placement: { sites: 'any', cloud: 'any' } },
    narrow: { command: ['a'], placement: { sites: ['b', 'c'], cloud: 'never' } },
  }
  const dir = scratch({ 'job.json': JSON.stringify({ placement: { excludeSites: ['x'] }, steps }) })
  expect((await dryRun(dir, '--site a,b --exclude-site y --cloud private job.json')).spec).toMatchObject({
    placement: { excludeSites: ['x', 'y'] },
    steps: {
      wide: { placement: { sites: ['a', 'b'], cloud: 'private' } },
      narrow: { placement: { sites: ['b'], cloud: 'never' } },
    },
  })
  expect((await dryRun(dir, '--site any --cloud any job.json')).spec.steps).toMatchObject(steps)
  expect(await peerbatch(dir, 'submit', '--dry-run', '--site', 'a', 'job.json')).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(/job\.json:1.*--site allows none of the sites of step narrow/),
  })
})

test('a printed spec reads back as itself', async () => {
  const dir = scratch({ 'in/1': 'a', 'run.sh': '' })
  chmodSync(join(dir, 'run.sh'), 0o755)
  const line = '--inputs in/{index} --inputs run.sh --array 1 --time 2h -- echo no 1.10 “a” {index} \u00a0 a\nb'
  const first = await dryRun(dir, line)
  expect(first.spec.inputs[1]).toMatchObject({ path: 'run.sh', executable: true })
  writeFileSync(join(dir, 'again.json'), JSON.stringify(first.spec))
  writeFileSync(join(dir, 'again.yaml'), (await peerbatch(dir, 'submit', '--dry-run', ...line.split(' '))).stdout)
  expect(await dryRun(dir, 'again.json')).toEqual(first)
  expect(await dryRun(dir, 'again.yaml')).toEqual(first)
})

test('folders, globs and links are staged', async () => {
  const top = scratch({ 'far/f.txt': '', 'job/d/.hidden': '', 'job/d/e/a.csv': '', 'job/[x].csv': '', 'job/x.csv': '' })
  const dir = join(top, 'job')
  mkdirSync(join(dir, 'd/empty'))
  symlinkSync('../../far', join(dir, 'd/link'))
  symlinkSync('x.csv', join(dir, 'y.csv'))
  const below = ['d/e/', 'd/e/a.csv', 'd/empty/', 'd/link/', 'd/link/f.txt']
  expect(await staged(dir, '--inputs ./d/ --inputs d/e')).toEqual(['d/', 'd/.hidden', ...below])
  expect(await staged(dir, '--inputs d/*')).toEqual(below)
  expect(await staged(dir, '--inputs **/*.csv')).toEqual(['[x].csv', 'd/e/a.csv', 'x.csv', 'y.csv'])
  expect(await staged(dir, '--inputs [x].csv')).toEqual(['[x].csv'])
  expect(await staged(dir, `--inputs ../far --inputs ${dir}/d/e/*.csv`)).toEqual(['far/', 'far/f.txt', 'a.csv'])
  expect(await staged(dir, '--inputs ../far/*.txt')).toEqual(['f.txt'])
  expect(await staged(join(dir, 'd/e'), '--inputs .')).toEqual(['a.csv'])
})

test('a link travels as a link if it stays inside the folder that was named', async () => {
  const dir = scratch({ 'far/x': '', 'far/y/z': '', 'd/e/a': '' })
  const links = { 'd/best': 'e', 'd/e/up': '..', 'd/e/later': 'none', 'd/out': '../far/y', 'd/odd': 'out/../x' }
  for (const [path, target] of Object.entries(links)) symlinkSync(target, join(dir, path))
  const linksOf = async (flags) =>
    (await dryRun(dir, `${flags} -- true`)).spec.inputs.flatMap(({ path, link }) => (link ? `${path} ${link}` : []))
  expect(await linksOf('--inputs d')).toEqual(['d/best e', 'd/e/later none', 'd/e/up ..'])
  expect(await linksOf('--inputs d/odd')).toEqual([])
})

test('inputs with parameters are expanded for each task', async () => {
  const dir = scratch({ 'data/a.csv': '', 'data/b.csv': '', 'in/3/x.txt': '', 'in/3/y.bin': '', 'in/5/x.txt': '' })
  const folds = `--sweep fold=a,b --sweep c=${[...Array(2000).keys()]} --sweep d=${[...Array(2000).keys()]}`
  expect(await staged(dir, `${folds} --inputs ./data/{fold}.csv`)).toEqual([
    'data/a.csv for data/{fold}.csv',
    'data/b.csv for data/{fold}.csv',
  ])
  expect(await staged(dir, `--sweep f=a --inputs ${dir}/data/{f}.csv`)).toEqual(['a.csv for {f}.csv'])
  expect(await staged(dir, '--sweep f=a --inputs data/{f}.csv --inputs data')).toEqual([
    'data/',
    'data/a.csv',
    'data/b.csv',
  ])
  expect(await staged(dir, '--sweep f=./data/a.csv --inputs {f}')).toEqual(['data/a.csv for {f}'])
  expect(await staged(dir, '--array 3,5 --inputs in/{index}/*.txt')).toEqual([
    'in/3/x.txt for in/{index}',
    'in/5/x.txt for in/{index}',
  ])
})

test('a parameter in the wrong case is refused', async () => {
  const { stderr } = await peerbatch(scratch(), 'submit', '--dry-run', '--sweep', 'Rate=1', '--', 'echo', '{rate}')
  expect(stderr).toContain('write {Rate}')
})

test.each([
  ['job.yaml', /job.yaml:4:3: input .*absent.csv: no such file/],
  ['absent.yaml', /absent.yaml: no such file/],
  ['--name x', /nothing to run/],
  ['python3 a.py', /unexpected "a.py"/],
  ['--inputs a/x b/x -- true', /unexpected "b\/x".*repeat it/],
  ['--time 90 -- true', /--time.*ambiguous/],
  ['--mem 4 -- true', /--mem.*not a size/],
  ['--cpus 1.5 -- true', /--cpus.*whole number/],
  ['--env A -- true', /NAME=VALUE/],
  ['--env 1A=b job.yaml', /^--env: env.1A: a name is/],
  ['--array 5-1 -- true', /^--array: .*runs backwards/],
  ['--array 1-99999999999 --inputs in/{index} -- true', /^--array: .*more than/],
  ['--array 1-2 --sweep c=1 -- true', /cannot be used with/],
  ['--sweep c=1, -- true', /empty value/],
  ['--sweep c=1 --sweep c=2 -- true', /given twice/],
  ['--site any --site lab -- true', /^--site: .*cannot name a site/],
  ['--chdir . --inputs a -- true', /^--chdir: .*runs in place/],
  ['--to out -- true', /--to needs --wait/],
  ['--deadline 18:00 -- true', /--deadline.*ambiguous/],
  ['--budget -- true', /--budget.*a shell swallows/],
  ['--outputs -- true', /--outputs.*value is missing/],
  ['--name --wait -- true', /--name.*value is missing/],
  ['--inputs sites -- true', /sites\/lab is a site's folder/],
  ['--inputs sites/*/* -- true', /sites\/lab is a site's folder/],
  ['--goal quickest -- true', /write cheapest, safest or fastest/],
  ['--site-cap hpc=500 -- true', /--site-cap.*ambiguous/],
  ['--sweep n=1,x --size n -- true', /--size.*n is "x" for a task/],
  ['--inputs *.none -- true', /matches no file/],
  ['--inputs a/{typo} -- true', /\{typo\} is no parameter/],
  ['--inputs DIR/a/x --inputs DIR/b/x -- true', /two different files would both be x/],
  ['--sweep f=a,b --inputs DIR/{f}/x -- true', /staged under the same name/],
  ['--sweep f=DIR/a/x --inputs {f} -- true', /use relative paths/],
  ['--inputs loop -- true', /links back/],
  ['--inputs broken -- true', /link that leads nowhere/],
  ['--inputs pipe -- true', /pipe, socket or device/],
])('submit %s is bad input', async (line, message) => {
  const dir = scratch({
    'job.yaml': 'command: [a]\ninputs:\n- a\n- absent.csv',
    'a/x': '1',
    'b/x': '2',
    'loop/f': '',
    'sites/lab/site.key': '',
    'sites/lab/site.yaml': '',
  })
  symlinkSync(join(dir, 'loop'), join(dir, 'loop/self'))
  symlinkSync('nowhere', join(dir, 'broken'))
  if (line.includes('pipe')) execFileSync('mkfifo', [join(dir, 'pipe')])
  const result = await peerbatch(dir, 'submit', '--dry-run', ...line.replaceAll('DIR', dir).split(' '))
  expect(result).toMatchObject({ status: 2, stdout: '', stderr: expect.stringMatching(message) })
})
