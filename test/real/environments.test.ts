/** Environments at three sites that lend in sandboxes, one of them through Slurm. Each is gone before its tasks start. */
import { execFile } from 'node:child_process'
import { existsSync, mkdtempSync, readFileSync, renameSync, writeFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { join, resolve } from 'node:path'
import { promisify } from 'node:util'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { parseDocument } from 'yaml'
import { removeTree } from '../../node/execution/task-files/remove-tree.ts'
import { Lab, type Site } from '../support/lab.ts'
import { peerbatch } from '../support/testnet.ts'
import { useCluster } from './batch-systems/cluster.ts'

const INSTALLED = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'peerbatch/scikit-learn')
const EXAMPLE = resolve('examples/digits-sweep')
const SITES = ['lab', 'peer', 'hpc']

const slurm = useCluster('slurm', 2)
const lab = new Lab()
let home: Site

beforeAll(async () => {
  if (!existsSync(join(INSTALLED, 'bin/python'))) throw new Error(`install ${INSTALLED} first, as .ci/run does`)
  home = await lab.add('lab')
  const [, hpc] = await Promise.all([lab.add('peer'), lab.add('hpc')])
  await hpc.node.end()
  const config = parseDocument(readFileSync(hpc.folder.config, 'utf8'))
  config.set('runners', [slurm.runner])
  writeFileSync(hpc.folder.config, String(config))
  await hpc.start()
})
afterAll(() => lab.end())

async function shell(script, cwd, env = {}) {
  const options = { cwd, env: { ...process.env, PYTHONDONTWRITEBYTECODE: '1', ...env } }
  return (await promisify(execFile)('sh', ['-ec', script], options)).stdout
}

/** Submits a job for each site, moves `folder` away, and only then lets them start. Resolves to their ids. */
async function runEverywhere(argsFor, cwd, activated, folder) {
  const gate = await home.submit('--site lab --require gate=never', 'true')
  const env = { PEERBATCH_DIR: home.dir, XDG_CACHE_HOME: join(lab.dir, 'cache'), ...activated }
  const jobs = []
  for (const site of SITES) {
    const { stdout, stderr } = await peerbatch(
      ['submit', '--site', site, '--after', `${gate}:ended`, ...argsFor(site)],
      {
        cwd,
        env,
      },
    )
    expect(stderr).toMatch(/travels with the job: \d+ files, [\d.]+ MiB/)
    jobs.push(stdout.trim())
  }
  renameSync(folder, `${folder}-moved`)
  await home.call('job.cancel', { jobId: gate })
  for (const [at, jobId] of jobs.entries()) {
    await expect.poll(async () => (await home.call('job.wait', { jobId })).endedAt, { timeout: 300_000 }).toBeTruthy()
    expect(await home.call('job.get', { jobId })).toMatchObject({ state: 'succeeded' })
    expect(new Set((await home.tasks(jobId)).map(({ site }) => site))).toEqual(new Set([SITES[at]]))
  }
  return jobs
}

test("the README's sweep runs in the active conda environment, and its results equal a serial run's", async () => {
  // Beside the installed one, a copy can be made of hard links.
  const envs = mkdtempSync(`${INSTALLED}-`)
  onTestFinished(() => removeTree(envs))
  const ml = join(envs, 'ml')
  const cwd = lab.folder(`cp -al ${INSTALLED} ${ml}; cp ${EXAMPLE}/*.py .`)
  const [, line] = /^conda activate ml\npeerbatch submit --wait (.*)$/m.exec(readFileSync('README.md', 'utf8'))
  const values = /C=(\S+)/.exec(line)[1].split(',')
  const serial = shell(
    `for c in ${values.join(' ')}; do ${INSTALLED}/bin/python ${EXAMPLE}/train.py $c > /dev/null; cat score.json; echo; done`,
    lab.folder(),
    { OMP_NUM_THREADS: '1' },
  )

  // Where a task goes is the scheduler's choice, so each site is sent its own third of the sweep.
  const thirdFor = (site) => line.replace(values.join(','), values[SITES.indexOf(site)]).split(' ')
  const jobs = await runEverywhere(thirdFor, cwd, { CONDA_PREFIX: ml }, ml)
  expect(await serial).toMatch(/^(\{"C": .*"accuracy": 0\.9\d+\}\n){3}$/)
  for (const jobId of jobs) await home.cli(['fetch', jobId, '--to', jobId], cwd)
  const scores = jobs.map((jobId) => `${readFileSync(join(cwd, jobId, 'score.json'), 'utf8')}\n`)
  expect(scores.join('')).toBe(await serial)
  expect(await slurm.run('squeue', '--noheader', '--states=all')).not.toBe('')
})

test("a venv of the system's Python takes its editable install along, and nothing else of the project", async () => {
  const project = lab.folder(`
    mkdir primes data .git; echo secret | tee .env data/people.csv .git/config > /dev/null
    printf '[project]\\nname = "primes"\\nversion = "1"\\n[tool.setuptools]\\npackages = ["primes"]\\n' > pyproject.toml
    echo 2 3 5 7 > primes/known.txt
    echo 'import pathlib; KNOWN = (pathlib.Path(__file__).parent / "known.txt").read_text().split()' > primes/__init__.py
    /usr/bin/python3 -m venv --without-pip .venv
    PYTHONPATH=$(echo ${INSTALLED}/lib/python3.??/site-packages) .venv/bin/python -B -m pip install \\
      --quiet --no-index --no-deps --no-build-isolation --editable .`)
  const cwd = lab.folder()
  writeFileSync(
    join(cwd, 'report.py'),
    `import os, primes, sqlite3, ssl, sys
print(sys.version, sys.prefix, primes.__file__, primes.KNOWN, sqlite3.sqlite_version, ssl.OPENSSL_VERSION)
print([line.split()[-1] for line in open("/proc/self/maps") if "libsqlite3" in line][0], file=sys.stderr)
print(*sorted(os.listdir(os.path.dirname(sys.prefix))), file=sys.stderr)`,
  )
  const venv = join(project, '.venv')
  const serial = await shell(`${venv}/bin/python report.py`, cwd)

  for (const jobId of await runEverywhere(() => ['--', 'python', 'report.py'], cwd, { VIRTUAL_ENV: venv }, project)) {
    expect(await home.logs(jobId)).toBe(serial)
    expect(await home.logs(jobId, '--stderr')).toBe(`${venv}/.peerbatch-libraries/libsqlite3.so.0\n.venv primes\n`)
  }
})
