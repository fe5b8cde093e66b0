/** The package as its users get it: packed, and installed in a project that can see nothing of the checkout. */
import { execFile } from 'node:child_process'
import { copyFileSync, cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs'
import { homedir, tmpdir } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { siteFolder } from '../../node/base/site-folder.ts'
import { removeTree } from '../../node/execution/task-files/remove-tree.ts'
import { endLocalWorker } from '../../node/runners/local/worker-process.ts'
import { blocksIn, ROOT, readPage } from '../docs/manual.ts'

const INSTALL_MS = 600_000
const LTS = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'peerbatch/node-26/bin')

const dir = mkdtempSync(join(tmpdir(), 'peerbatch-'))
const project = join(dir, 'project')
const site = join(project, '.testnet/site-1')

// Under `npm run`, these would point the inner npm at the checkout.
const inherited = Object.entries(process.env).filter(([name]) => !/^(PEERBATCH_|npm_config_local_prefix)/.test(name))
const env = {
  ...Object.fromEntries(inherited),
  PEERBATCH_DIR: site,
  AWS_EC2_METADATA_DISABLED: 'true',
  // What would be a warning about a package's `engines` fails the install.
  npm_config_engine_strict: 'true',
  NODE_EXTRA_CA_CERTS: process.env.REGISTRY_CA_CERTS || undefined,
}

async function run(program: string, args: string[], cwd = project, variables = {}) {
  try {
    return (await promisify(execFile)(program, args, { cwd, env: { ...env, ...variables } })).stdout
  } catch (error) {
    throw new Error(`${error.message}${error.stdout}`)
  }
}
const peerbatch = (...args: string[]) => run(join(project, 'node_modules/.bin/peerbatch'), args)
const json = async (command: string, ...args: string[]) => JSON.parse(await peerbatch(command, '--json', ...args))

/** From a copy with no scripts, as a build would rewrite dist/ under the other tests. */
async function pack() {
  const source = join(dir, 'source')
  const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'))
  const bundled = manifest.bundleDependencies.map((name) => `node_modules/${name}`)
  for (const path of [...manifest.files.filter((path) => !path.startsWith('!')), ...bundled]) {
    cpSync(join(ROOT, path), join(source, path), { recursive: true })
  }
  writeFileSync(join(source, 'package.json'), JSON.stringify({ ...manifest, scripts: {} }))
  return join(source, (await run('npm', ['pack', '--silent'], source)).trim())
}

let tarball: string
let testnet: { sites: { url: string; token: string }[] } | undefined

beforeAll(async () => {
  mkdirSync(project)
  writeFileSync(join(project, 'package.json'), JSON.stringify({ name: 'project', type: 'module' }))
  // npm keeps what the package needs of these versions, and drops the rest.
  copyFileSync(join(ROOT, 'package-lock.json'), join(project, 'package-lock.json'))
  tarball = await pack()
  await run('npm', ['install', '--prefer-offline', '--no-audit', '--no-fund', tarball])
  expect(existsSync(join(project, 'node_modules/vitest'))).toBe(false)
  testnet = JSON.parse(await peerbatch('testnet', 'up', '--cpus', '1,1', '--cloud', '--detach', '--json'))
}, INSTALL_MS)

afterAll(async () => {
  if (testnet) await peerbatch('testnet', 'down')
  await removeTree(dir)
}, INSTALL_MS)

const tutorialStep = (heading: string) =>
  readPage('docs/tutorial.md').blocks.find((block) => block.heading === heading).code

/** The README's sweep at a sandboxed peer, after the commands that make `peerbatch` one. A venv stands for conda's environment. */
async function expectSweepToRun(name: string, install: string, variables = {}) {
  const cwd = join(dir, name)
  mkdirSync(cwd)
  const [sweep] = /^peerbatch submit --wait .*$/m.exec(readFileSync(join(ROOT, 'README.md'), 'utf8'))
  const script = `
    ${install}
    trap 'kill $(jobs -p); wait' EXIT
    ${tutorialStep('Join two sites')}
    export PEERBATCH_DIR=$PWD/lab XDG_CACHE_HOME=$PWD/cache
    until peerbatch peers | grep '^hpc '; do kill -0 %1; kill -0 %2; sleep 0.2; done
    /usr/bin/python3 -m venv --without-pip ml
    . ml/bin/activate
    echo 'def fit(c): return 2 * float(c)' > "$(echo ml/lib/python3*/site-packages)/model.py"
    echo 'import model, os, sys; print(model.fit(sys.argv[1]), os.path.exists("'$PWD'/lab/token"), file=open("score", "w"))' > train.py
    ${sweep.replace('--wait', '--wait --site hpc --to results')} >&2
    cat results/*/score`
  try {
    const printed = await run('bash', ['-ec', script], cwd, variables)
    expect(printed).toMatch(/^0\.2 False\n2\.0 False\n20\.0 False\n$/m)
  } finally {
    for (const site of ['lab', 'hpc']) await endLocalWorker(siteFolder(join(cwd, site)))
  }
}

test("it runs the README's sweep, with its software, in a peer's sandbox", async () => {
  await expectSweepToRun('in-project', `PATH=${project}/node_modules/.bin:$PATH`)
})

test("on the current LTS, the tutorial's install does the same", async () => {
  if (!existsSync(join(LTS, 'npm'))) throw new Error(`install ${LTS} first, as .ci/run does`)
  const setting = async (name: string) => (await run('npm', ['config', 'get', name])).trim()
  await expectSweepToRun('global', `cp ${tarball} .\n${tutorialStep('Install')}`, {
    HOME: join(dir, 'global'),
    PATH: `${LTS}:${process.env.PATH}`,
    npm_config_cache: await setting('cache'),
    npm_config_userconfig: await setting('userconfig'),
    npm_config_prefer_offline: 'true',
  })
})

test('it rents an instance for a task that no site fits', async () => {
  const job = await json('submit', '--wait', '--cpus', '2', '--budget', '1', '--time', '5m', '--', 'true')
  expect(job.state).toBe('succeeded')
  expect(job.costUsd).toBeGreaterThan(0)
})

test('it serves the dashboard and metrics', async () => {
  const [{ url, token }] = testnet.sites
  const page = await (await fetch(url)).text()
  const files = [...page.matchAll(/(?:src|href)="([^"#]+)"/g)].map(([, path]) => new URL(path, url))
  expect(files.length).toBeGreaterThan(1)
  for (const file of files) expect((await fetch(file)).status, file.pathname).toBe(200)

  const metrics = await (await fetch(`${url}/metrics`, { headers: { authorization: `Bearer ${token}` } })).text()
  expect(metrics).toMatch(/^peerbatch_cloud_budget_usd 100$/m)
})

test('it simulates a trace and a built-in scenario, and finds its other files', async () => {
  const rows = [1, 2, 3].map((id) => `${id} 0 -1 100 4 -1 -1 4 100 -1 1 1 1 1 1 1 -1 -1\n`)
  writeFileSync(join(project, 'log.swf'), rows.join(''))
  const replay = JSON.parse(await peerbatch('simulate', 'trace', 'log.swf', '--sites', '3x4', '--json'))
  expect(replay).toMatchObject({ jobs: 3, completed: 3 })
  expect(JSON.parse(await peerbatch('simulate', 'scenario', 'voc-short', '--json')).costUsd).toBeGreaterThan(0)
  expect(await peerbatch('systemd')).toContain(join(project, 'node_modules/peerbatch/bin/peerbatch.js'))
  expect(existsSync(join((await peerbatch('snakemake', 'profile')).trim(), 'config.yaml'))).toBe(true)
})

test("the manual's client compiles and runs, and a wrong call does not compile", async () => {
  const [{ code }] = blocksIn('ts')
  const mistakes = ["client.call('job.submit', { spec: { command: 1 } })", "client.call('job.sumbit', {})"]
  const unused = `export const mistakes = () => [${mistakes.map((call) => `\n// @ts-expect-error\n${call},`).join('')}]`
  writeFileSync(join(project, 'count.ts'), `${code.replace("'lab'", JSON.stringify(site))}\n${unused}`)
  writeFileSync(join(project, 'data.csv'), 'a\nb\nc\n')
  await run(join(ROOT, 'node_modules/.bin/tsc'), ['--strict', '--module', 'nodenext', '--target', 'es2022', 'count.ts'])
  expect(await run(process.execPath, ['count.js'])).toBe('succeeded 3 data.csv\n\n')
})
