/**
 * Scripts in the shapes that people write leave the same files under real Slurm as at two other sites, which run them
 * in a sandbox: `peer` on its own machine, and `hpc` through Slurm. At home they have real Lmod and micromamba.
 */
import { chmodSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll, expect, test, vi } from 'vitest'
import { parseDocument } from 'yaml'
import { Lab, type Site } from '../../support/lab.ts'
import { moduleTree } from '../../support/module-tree.ts'
import { peerbatch } from '../../support/testnet.ts'
import { useCluster } from './cluster.ts'

const slurm = useCluster('slurm', 12)
const lab = new Lab()
chmodSync(lab.dir, 0o755)
const { core, write } = moduleTree(lab.folder())
let home: Site

beforeAll(async () => {
  home = await lab.add('lab')
  const account = lab.folder()
  write(join(account, '.bash_profile'), `module use ${core}\n`)
  vi.stubEnv('HOME', account)
  vi.stubEnv('PEERBATCH_MODULES', undefined)
  const [peer, hpc] = await Promise.all([lab.add('peer', { cpus: 6 }), lab.add('hpc')])
  await hpc.node.end()
  const config = parseDocument(readFileSync(hpc.folder.config, 'utf8'))
  config.set('runners', [slurm.runner])
  writeFileSync(hpc.folder.config, String(config))
  await hpc.start()
  await peer.node.says('listed the modules')
})

afterAll(async () => {
  vi.unstubAllEnvs()
  await lab.end()
})

const environment = (name) => ({
  [`home/mamba/envs/${name}/conda-meta/history`]: '',
  [`home/mamba/envs/${name}/bin/tool`]: `#!/bin/sh\necho "tool of ${name} with $SETTING $*"\n`,
  [`home/mamba/envs/${name}/etc/conda/activate.d/set.sh`]: `export SETTING=${name}\n`,
  [`home/mamba/envs/${name}/etc/conda/deactivate.d/set.sh`]: 'unset SETTING\n',
})

const FILES = {
  ...environment('old'),
  ...environment('new'),
  'home/mamba/etc/profile.d/conda.sh': 'eval "$(micromamba shell hook -s bash)"\nconda() { micromamba "$@"; }\n',
  'home/mamba/bin/activate': '. ~/mamba/etc/profile.d/conda.sh\nconda activate "$1"\n',
  'home/.bashrc': `export API_KEY=private LABEL=from-profile\n. /etc/profile.d/lmod.sh\nmodule use ${core}\n`,
  'home/project/.env': 'API_KEY=private\n',
  'home/project/samples.txt': 'alpha\nbeta\n',
  'home/project/settings.sh': 'declare -A SIZES=([alpha]=1 [beta]=2)\nSUFFIX=$1\n',
  'home/project/logs/README': '',
  'home/project/bin/count': '#!/usr/bin/perl\nopen F, "samples.txt"; my @lines = <F>; print scalar(@lines), "\\n";\n',
  'data/alpha.txt': 'a\n',
  'data/beta.txt': 'b\n',
  'scratch/README': '',
}

const SCRIPTS = {
  software: `#!/bin/bash -l
#SBATCH -J software -o %x.log
source ~/.bashrc
source /etc/profile.d/lmod.sh
set -eo pipefail
cd $SLURM_SUBMIT_DIR
module purge
mpicc > before.txt 2> /dev/null || echo none > before.txt
module load gcc/12 \\
  openmpi/4.1   # two at once
echo $(gcc) $(mpicc) $(appended) $CC $LABEL > modules.txt
module unload openmpi
module -q swap gcc/12 gcc/13
bash -c 'echo $(gcc) $CC' >> modules.txt
ml -gcc
echo "[\${CC:-}]" >> modules.txt

source "$HOME/mamba/etc/profile.d/conda.sh"
command -v tool > environments.txt || true
conda activate old
tool >> environments.txt
ENV=~/mamba/envs/new
conda activate $ENV
srun tool step >> environments.txt
conda deactivate
tool again >> environments.txt
micromamba run -n new tool run >> environments.txt
source ~/mamba/bin/activate new
echo $CONDA_PREFIX
`,
  array: `#!/bin/bash
#SBATCH --array=1-2 --output=logs/%a.out --error=ROOT/scratch/%a.err
set -euo pipefail
source settings.sh
DATA=ROOT/data
SAMPLE=$(sed -n "\${SLURM_ARRAY_TASK_ID}p" samples.txt)
OUT=$SCRATCH/$USER/results
mkdir -p "$OUT" by-sample
cat "$DATA/$SAMPLE.txt" - > "$OUT/$SAMPLE.$SUFFIX" <<END
$PWD \${SIZES[$SAMPLE]} $(bin/count)
END
find . -name alpha.txt > "$OUT/found-$SAMPLE"
cd ROOT/home/project/by-sample
echo done | tee $SAMPLE ~/$SAMPLE.txt
echo same >> ../all.txt
echo complaint >&2
`,
  parallel: `#!/bin/sh
#SBATCH --nodes=1 --ntasks=2 --output=parallel.log
for part in 1 2 3; do
  srun --exclusive -N1 -n 1 --output=part-$part-%2t.txt sh -c 'echo $SLURM_PROCID of $SLURM_NTASKS: $0' $part 2> /dev/null &
done
wait
srun -ln1 --export=ALL,WORD=labelled --chdir logs sh -c 'echo $WORD $(ls README)' > labelled.txt 2> /dev/null
srun --ntasks=1 sh -c 'exit 3' 2> /dev/null; echo $? > status.txt
scontrol show hostnames "$SLURM_JOB_NODELIST" | wc -l
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
mpirun -np $SLURM_NTASKS printenv OMPI_COMM_WORLD_RANK | sort > ranks.txt
mpirun printenv OMPI_COMM_WORLD_SIZE > sizes.txt
`,
}

function filesUnder(root) {
  const paths = readdirSync(root, { recursive: true }).map(String)
  const files = paths.filter((path) => statSync(join(root, path)).isFile() && !/^home\/(\.|mamba)/.test(path))
  return Object.fromEntries(
    files.map((path) => [path, readFileSync(join(root, path), 'utf8').replaceAll(root, 'ROOT')]),
  )
}

/** A user's files, and the variables of their shell. */
function newAccount(script) {
  const root = lab.folder()
  const cwd = join(root, 'home/project')
  for (const [path, text] of Object.entries(FILES)) write(join(root, path), text)
  write(join(cwd, 'job.sh'), script.replaceAll('ROOT/', `${root}/`))
  const env = {
    HOME: `${root}/home`,
    USER: 'root',
    SCRATCH: `${root}/scratch`,
    MAMBA_ROOT_PREFIX: `${root}/home/mamba`,
  }
  return { root, cwd, env }
}

async function underSlurm(script) {
  const { root, cwd, env } = newAccount(script)
  const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`)
  const id = await slurm.run('env', '-C', cwd, ...variables, 'sbatch', '--parsable', 'job.sh', 'out')
  await vi.waitUntil(async () => (await slurm.run('squeue', '-h', '-j', id.trim())) === '', {
    timeout: 120_000,
    interval: 500,
  })
  return filesUnder(root)
}

async function submit({ cwd, env }, ...words) {
  const options = { cwd, env: { ...env, PEERBATCH_DIR: home.dir, XDG_CACHE_HOME: join(lab.dir, 'cache') } }
  const { stdout, stderr, code } = await peerbatch(['submit', ...words], options)
  expect(code, stderr).toBe(0)
  return stdout.trim()
}

async function ended(jobId) {
  await vi.waitUntil(async () => (await home.call('job.wait', { jobId })).endedAt, { timeout: 120_000 })
  return home.tasks(jobId)
}

async function atSite(site, script) {
  const account = newAccount(script)
  const inputs = script.includes('ROOT/data') ? ['--inputs', `${account.root}/data`] : []
  const jobId = await submit(account, '--site', site, ...inputs, 'job.sh', 'out')
  for (const task of await ended(jobId))
    expect(task, await home.logs(jobId)).toMatchObject({ site, state: 'succeeded' })
  return filesUnder(account.root)
}

test.concurrent.each([
  ['software', { 'home/project/modules.txt': 'gcc-12 mpi-for-12 appended gcc-12 from-profile\ngcc-13 gcc-13\n[]\n' }],
  ['array', { 'scratch/root/results/beta.out': 'b\nROOT/home/project 2 2\n', 'home/project/all.txt': 'same\nsame\n' }],
  ['parallel', { 'home/project/ranks.txt': '0\n1\n', 'home/project/status.txt': '3\n' }],
])('the %s script leaves the same files everywhere', async (name, some) => {
  const script = SCRIPTS[name]
  const [expected, ...others] = await Promise.all([underSlurm(script), atSite('peer', script), atSite('hpc', script)])
  expect(expected).toMatchObject(some)
  for (const files of others) expect(files).toEqual(expected)
})

test.concurrent('a script that waits for one that travels reads what that one wrote', async () => {
  const account = newAccount('#!/bin/bash\nwc -l < samples.txt > count.txt\n')
  write(join(account.cwd, 'count.txt'), 'stale\n')
  write(join(account.cwd, 'next.sh'), '#!/bin/bash\ncp count.txt copy.txt\n')
  const first = await submit(account, '--site', 'peer', 'job.sh')
  const second = await submit(account, '--site', 'any', '--after', first, 'next.sh')
  expect(await ended(second)).toMatchObject([{ site: 'lab', state: 'succeeded' }])
  expect(readFileSync(join(account.cwd, 'copy.txt'), 'utf8')).toBe('2\n')
})

test.concurrent.each([
  ['(eval "$(cat command.txt)")', 'would run `module load gcc/12`'],
  ['PATH=$(cat path.txt) perl -v', 'perl is installed at home, but not at the site peer'],
])('%s ends the job, which says why', async (line, words) => {
  const account = newAccount(`#!/bin/bash\n#SBATCH -o log\n${line}\ntouch went-on\n`)
  write(join(account.cwd, 'command.txt'), 'module load gcc/12\n')
  write(join(account.cwd, 'path.txt'), 'nowhere\n')
  expect(await ended(await submit(account, '--site', 'peer', 'job.sh'))).toMatchObject([{ state: 'failed' }])
  expect(readFileSync(join(account.cwd, 'log'), 'utf8')).toContain(words)
  expect(readdirSync(account.cwd)).not.toContain('went-on')
})
