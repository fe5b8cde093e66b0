// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the texts are shell scripts
/** What submit reads from a script's body. test/real/batch-systems/travelling-scripts.test.ts runs such scripts. */
import { symlinkSync, truncateSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterEach, describe, expect, test, vi } from 'vitest'
import { LOCALE_VARIABLES } from '../../../../node/app/cli/script-body/program-needs.ts'
import { SITE_KEY } from '../../../../node/base/optional-files.ts'
import { mountedPathOf } from '../../../../protocols/mount-rules.ts'
import { scratch } from '../../documents/scratch.ts'
import { peerbatch } from './in-process.ts'

afterEach(() => vi.unstubAllEnvs())

const FILES = {
  'home/.bashrc': 'case $- in *i*) ;; *) return ;; esac\nmodule load interactive\n',
  'home/.ssh/id_rsa': 'key',
  'home/notes.txt': '',
  'home/conda/condabin/conda': '',
  'home/conda/conda-meta/history': '',
  'home/conda/bin/python': '',
  'home/conda/envs/ml/conda-meta/history': '',
  'home/conda/envs/ml/bin/python': '',
  'home/project/.env': 'KEY=1',
  'home/project/key.pem': '',
  'home/project/slurm-17.out': '',
  'home/project/fit.py': '',
  'home/project/data/a.csv': '',
  'home/project/venv/pyvenv.cfg': '',
  'home/project/venv/bin/activate': '',
  'refs/genome.fa': '',
  'scratch/earlier.txt': '',
}

/** ROOT stands for the folder that holds FILES. The body starts on line 2. */
async function submit(body, flags = '', { files = {}, env = {}, from = 'home/project', before = (_root) => {} } = {}) {
  const root = scratch({ ...FILES, ...files })
  const filled = (text) => text.replace(/\bROOT\b/g, root)
  for (const [path, text] of Object.entries(files)) writeFileSync(join(root, path), filled(text))
  writeFileSync(join(root, from, 'job.sh'), filled(body.startsWith('#!') ? body : `#!/bin/bash\n${body}\n`))
  const shell = {
    HOME: 'ROOT/home',
    PATH: '/usr/bin:/bin',
    CONDA_EXE: 'ROOT/home/conda/condabin/conda',
    CONDA_PREFIX: '',
    VIRTUAL_ENV: '',
  }
  for (const name of LOCALE_VARIABLES) vi.stubEnv(name, undefined)
  for (const [name, value] of Object.entries({ ...shell, XDG_CACHE_HOME: 'ROOT/cache', ...env }))
    vi.stubEnv(name, filled(value))
  before(root)
  const words = filled(`${flags.includes('--site') ? '' : '--site any'} ${flags}`)
    .split(' ')
    .filter(Boolean)
  const ran = await peerbatch(join(root, from), 'submit', '--dry-run', '--json', 'job.sh', ...words)
  const [stdout, stderr] = [ran.stdout, ran.stderr].map((text) => text.replaceAll(root, 'ROOT'))
  return { status: ran.status, stderr, spec: stdout ? JSON.parse(stdout).spec : undefined }
}

async function travels(...args) {
  const { spec, stderr } = await submit(...args)
  expect(spec?.cwd, stderr).toBeDefined()
  return { ...spec, files: spec.inputs.map(({ path }) => path).sort(), folders: spec.software.map(({ path }) => path) }
}

describe('files', () => {
  test('the folder travels without what is hidden, keys, environments and earlier logs', async () => {
    const spec = await travels('python3 fit.py')
    expect(spec.files).toEqual(['data/', 'data/a.csv', 'fit.py', 'job.sh'])
    expect(spec).toMatchObject({
      cwd: 'ROOT/home/project',
      mounts: { 'ROOT/home/project': '.' },
      env: { HOME: 'ROOT/home' },
    })
    expect(spec.deliver).toContainEqual({ from: '.', to: 'ROOT/home/project' })
  })

  test('a key stays behind under any name, as does what a link finds in a private folder', async () => {
    const files = {
      'home/project/deploy': '-----BEGIN OPENSSH PRIVATE KEY-----\nabc\n',
      'home/project/secrets.yaml': '',
      'home/project/hf_token': '',
      'home/project/prod.env': 'export DB_PASSWORD=x',
      'home/project/run.env': 'EPOCHS=3',
      'home/project/tokens.txt': '',
      'home/project/secret_santa.py': '',
      'home/project/lab/site.yaml': '',
      [`home/project/lab/${SITE_KEY}`]: '',
      'home/project/lab/node.json': '',
    }
    const before = (root) => {
      symlinkSync(join(root, 'home/.ssh'), join(root, 'home/project/keys'))
      symlinkSync(join(root, 'home/project/lab/node.json'), join(root, 'home/project/node'))
    }
    const spec = await travels('python3 fit.py', '', { files, before })
    expect(spec.files).toEqual(['data/', 'data/a.csv', 'fit.py', 'job.sh', 'run.env', 'secret_santa.py', 'tokens.txt'])
  })

  test('a .key file stays behind and is named, unless it holds settings', async () => {
    const files = {
      'home/project/master.key': '9f86d081884c7d659a2feaa0c55ad015\n',
      'home/project/raw.key': 'a b\n\0c',
      'home/project/ada_accessKeys.csv': '',
      'home/project/crash.key': '*KEYWORD\n*CONTACT_AUTOMATIC_SURFACE_TO_SURFACE\n*END\n',
      'home/project/water.key': 'parameters /sw/tinker/params/amoeba09\na-axis 18.6\n',
    }
    const { spec, stderr } = await submit('dynamic water', '', { files })
    expect(spec.inputs.map(({ path }) => path).filter((path) => /key/i.test(path))).toEqual(['crash.key', 'water.key'])
    expect(stderr).toContain('may be private, and stay behind: ada_accessKeys.csv, key.pem, master.key, raw.key')
  })

  test.each([
    ['open("key.pem")', 'key.pem'],
    ['import settings', '.env'],
  ])('a script stays if its program reads a private file, until --inputs adds that: %s', async (code, file) => {
    const files = { 'home/project/fit.py': code, 'home/project/settings.py': 'load_dotenv()' }
    const { stderr } = await submit('python3 fit.py', '', { files })
    expect(stderr).toContain(`job.sh:2: it uses ROOT/home/project/${file}, which may be private`)
    const spec = await travels('python3 fit.py', `--inputs ${file}`, { files })
    expect(spec.files).toEqual(expect.arrayContaining([file, 'data/a.csv']))
  })

  const READS = 'open("ROOT/refs/genome.fa")'
  test.each([
    ['python3 -m pkg.train', { 'pkg/train.py': READS }, 'refs/genome.fa'],
    ['python3 -u -m pkg', { 'pkg/__main__.py': READS }, 'refs/genome.fa'],
    ['python3 fit.py', { 'fit.py': 'import paths', 'paths.py': READS }, 'refs/genome.fa'],
    ['python3 fit.py', { 'fit.py': 'open("a.json")', 'a.json': '{"ref": "ROOT/refs/genome.fa"}' }, 'refs/genome.fa'],
    ['fit $SLURM_ARRAY_TASK_ID.yaml', { '1.yaml': 'ref: ROOT/refs/genome.fa' }, 'refs/genome.fa'],
    ['python3 fit.py', { 'fit.py': 'sys.path.append("..")\nimport shared', '../shared.py': '' }, 'home/shared.py'],
    ['python3 fit.py', { 'fit.py': 'Path(__file__).parent.parent / "notes.txt"' }, 'home/notes.txt'],
    ['cd $(git rev-parse --show-toplevel)', { '../.git/HEAD': '' }, 'home/.git'],
    ['cat $PBS_O_HOME/notes.txt', {}, 'home/notes.txt'],
  ])('%j with %j stays until --inputs names %s', async (body, own, path) => {
    const files = Object.fromEntries(Object.entries(own).map(([name, text]) => [join('home/project', name), text]))
    expect((await submit(body, '', { files })).stderr).toContain(`no other site has ROOT/${path}: send it`)
    const { mounts, files: sent } = await travels(body, `--inputs ROOT/${path}`, { files })
    expect(sent.join()).toContain(mountedPathOf(`ROOT/${path}`, mounts))
  })

  test('the module that python -m runs travels beside --inputs, as do the variables that it reads', async () => {
    const setting = { files: { 'home/project/pkg/train.py': 'os.getenv("RUN")' }, env: { RUN: '1' } }
    const { files, env } = await travels('python3 -m pkg.train', '--inputs data', setting)
    expect(files).toContain('pkg/train.py')
    expect(env.RUN).toBe('1')
  })

  test('the home folder gains only new files, unless the script names it for output', async () => {
    const homeOf = async (body) => (await travels(body)).deliver.find(({ to }) => to === 'ROOT/home')
    expect(await homeOf('python3 fit.py')).toMatchObject({ onlyNew: true })
    expect(await homeOf('date > ~/notes.txt')).not.toHaveProperty('onlyNew')
  })

  test('a script that waits for a job travels with its --inputs, unless it names other files', async () => {
    const waiting = '#SBATCH -d afterok:abc123\n'
    expect((await travels(`${waiting}count data 7`, '--inputs data')).files).toEqual(['data/', 'data/a.csv'])
    await travels(`${waiting}count data >> slurm-17.out`, '--inputs data')
    expect((await travels(`${waiting}count refs`, '--inputs ../../refs')).files).toEqual(['refs/', 'refs/genome.fa'])
    expect((await submit(`${waiting}python3 fit.py`, '--inputs data')).stderr).toContain(
      '3: its files would be sent now',
    )
  })

  test('a folder that it exports and then makes, or that a program names for its output, comes back', async () => {
    const made = await travels('export TMPDIR=ROOT/scratch/$USER/$SLURM_JOB_ID; mkdir -p $TMPDIR')
    const files = { 'home/project/fit.py': 'open("ROOT/scratch/new.csv", "w")' }
    for (const { deliver } of [made, await travels('python3 fit.py', '', { files })])
      expect(deliver).toContainEqual({ from: '.mountsROOT/scratch', to: 'ROOT/scratch' })
  })

  test('the locale travels, and the variables that its programs are seen to read', async () => {
    const files = { 'home/project/fit.py': 'import a\nos.getenv("RUN")', 'home/project/a.py': "os.environ['OPTS']" }
    const read = { RUN: 'resnet50_imagenet_baseline_v2', OPTS: '--lr=0.1', LANG: 'de_DE.UTF-8', PYTHONPATH: 'data:/sw' }
    const { env } = await travels('python3 fit.py', '', { files, env: { ...read, OTHER: '1', R_LIBS: 'data' } })
    expect(env).toEqual({ ...read, HOME: 'ROOT/home', USER: expect.any(String) })
  })

  test('--inputs chooses among its files, and --as-is sends nothing else', async () => {
    expect((await travels('python3 fit.py; cat data/*', '--inputs job.sh')).files).toEqual([
      'data/',
      'fit.py',
      'job.sh',
    ])
    const { spec } = await submit('#SBATCH -o /no/such/%j.out\npython3 fit.py; sbatch next', '--inputs job.sh --as-is')
    expect(spec).toMatchObject({ inputs: [{ path: 'job.sh' }], batchScript: { stdout: '%j.out' } })
    expect(spec).not.toHaveProperty('mounts')
  })

  test('an input from outside is at its own path, and also under its last name unless the script uses that path', async () => {
    const named = await travels('R=ROOT/refs; wc "$R/genome.fa"', '--shared ROOT/refs/genome.fa')
    expect(named.inputs).toContainEqual(expect.objectContaining({ path: '.mountsROOT/refs/genome.fa', shared: true }))
    expect(named.mounts['ROOT/refs']).toBe('.mountsROOT/refs')
    expect((await travels('wc refs/genome.fa', '--inputs ../../refs')).mounts['ROOT/refs']).toBe('refs')
  })

  test('of a home folder, or one that is too large, only what the script names travels, if that is all it can read', async () => {
    const before = (root) => truncateSync(join(root, 'home/project/fit.py'), 200 * 2 ** 30)
    expect((await travels('sort notes.txt > sorted', '', { from: 'home' })).files).toEqual(['notes.txt'])
    expect((await travels('sort data/*.csv', '', { before })).files).toEqual(['data/', 'data/a.csv'])
    const declared = await travels('./fit $(date) *', '--shared ROOT/refs', { from: 'home' })
    expect(declared.files).toEqual(['refs/', 'refs/genome.fa'])
    expect((await submit('./fit', '', { from: 'home' })).stderr).toContain('job.sh:2: ROOT/home is your home folder')
    expect((await submit('\n./fit', '', { before })).stderr).toContain('job.sh:3: ROOT/home/project holds more than 1')
  })

  test('a folder that it changes to travels too, and what it writes elsewhere or through a link comes back', async () => {
    const before = (root) => symlinkSync(join(root, 'scratch'), join(root, 'home/project/results'))
    const body = 'date >> runs.log; date > $SCRATCH/earlier.txt; cd ROOT/refs; ./fit'
    const spec = await travels(body, '', { before, env: { SCRATCH: 'ROOT/scratch' } })
    expect(spec.files).toContain('.mountsROOT/refs/genome.fa')
    expect(spec.files).not.toContain('.mountsROOT/scratch/earlier.txt')
    expect(spec.deliver).toEqual(
      expect.arrayContaining([
        { from: '.', to: 'ROOT/home/project', append: ['runs.log'] },
        { from: '.mountsROOT/scratch', to: 'ROOT/scratch' },
        { from: 'results', to: 'ROOT/home/project/results' },
      ]),
    )
  })

  test.each([
    ['date > all.csv; date >> all.csv', undefined],
    ['date > part$SLURM_ARRAY_TASK_ID; date >> part$SLURM_ARRAY_TASK_ID', undefined],
    ['[ $SLURM_ARRAY_TASK_ID = 1 ] && date > all.csv; date >> all.csv', ['all.csv']],
    ['case $SLURM_ARRAY_TASK_ID in 1) date > all.csv ;; esac; date >> all.csv', ['all.csv']],
  ])('a retry or another task adds to a file only if the script may keep what it held: %j', async (body, append) => {
    const { deliver } = await travels(`#SBATCH -a 1-2\n${body}`)
    expect(deliver.find(({ from }) => from === '.').append).toEqual(append)
  })

  test('an array that writes the header of a shared file travels once the file has one', async () => {
    const body = '#SBATCH -a 1-2\n[ -s all.csv ] || echo name > all.csv\necho row >> all.csv'
    expect((await submit(body)).stderr).toContain('job.sh:3: its tasks share ROOT/home/project/all.csv')
    await travels(body, '', { files: { 'home/project/all.csv': 'name\n' } })
  })

  test('files elsewhere that it may append to, by a name that it works out, must travel', async () => {
    const setting = { files: { 'scratch/a.log': 'earlier\n' } }
    const body = 'date >> ROOT/scratch/$(cat data/a.csv).log'
    expect((await submit(body, '', setting)).stderr).toContain("send it with --inputs 'ROOT/scratch/*.log'\n")
    expect((await travels(body, '--inputs ROOT/scratch/*.log', setting)).files).toContain('.mountsROOT/scratch/a.log')
    await travels('date >> ROOT/scratch/$(date +%F_%H%M%S).log; touch ROOT/scratch/$(hostname).txt', '', setting)
  })

  test('a path that leads to the folder through a link shows the same files', async () => {
    const before = (root) => symlinkSync(join(root, 'home'), join(root, 'link'))
    const spec = await travels('cd ~/project; ./fit data/a.csv', '', { before, env: { HOME: 'ROOT/link' } })
    expect(spec.mounts).toMatchObject({ 'ROOT/home/project': '.', 'ROOT/link/project': '.' })
    expect(spec.files).toEqual(['data/', 'data/a.csv', 'fit.py', 'job.sh'])
  })

  test.each(['${PBS_JOBID%%.*}', '$(echo $PBS_JOBID | cut -d. -f1)'])(
    'a scratch folder called %s is a new one, and submit says if its variable is not passed on',
    async (id) => {
      const body = `#PBS -j oe\nW=$SCRATCH/${id}\nmkdir $W; cd $W; run > log; cp * $PBS_O_WORKDIR`
      const setting = { files: { 'scratch/17/log': '' }, env: { SCRATCH: 'ROOT/scratch' } }
      expect((await submit(body, '', setting)).stderr).toContain('job.sh:3: the job does not get $SCRATCH')
      await travels(body, '--env SCRATCH=ROOT/scratch', setting)
    },
  )

  test('of the variables of the shell and its profile, only those that it reads travel', async () => {
    const files = { 'home/.bashrc': 'export OUT=ROOT/scratch API_KEY=x\n' }
    const { env } = await travels('. ~/.bashrc; echo $N ${M:-1} > $OUT/n', '', { files, env: { N: '4', OTHER: 'x' } })
    expect(Object.keys(env).sort()).toEqual(['HOME', 'N', 'OUT', 'USER'])
  })
})

describe('software', () => {
  test.each([
    ['module purge; module load a b/1.2 &> /dev/null; run', 'a b/1.2'],
    ['source /etc/profile.d/modules.sh; . $MODULESHOME/init/bash; module use /sw/modules; module add a; run', 'a'],
    ['source ~/.bashrc; ml a/1 b; run; ml -b; ml swap a a/2; run', 'a/1 b a/2'],
    ['module load a; module purge; V=2; module -q load \\\n "b/$V"', 'b/2'],
    ['for v in 1 2; do module load a/$v; run; done', 'a/1 a/2'],
    ['case $SLURM_ARRAY_TASK_ID in 1) M=a ;; *) M=b ;; esac; module load $M; run', 'a b'],
    ['if [ "$1" = gpu ]; then module load cuda; fi; set_up() { module load "$@"; }; set_up a; run', 'a'],
    ['bash <<END\nmodule load a\nrun\nEND\ncat <<END\nmodule load b\nEND\n# module load c', 'a'],
    ['module load Anaconda3/2023.07 cuda; source activate ml; python fit.py', 'cuda'],
    ['module load anaconda; python fit.py', 'anaconda'],
    ['i=0; let i++; if [ $i -eq 0 ]; then module load a; else module load b; fi; run', 'a b'],
  ])('%j needs the modules %s', async (body, modules) => {
    expect((await travels(body)).modules).toEqual(modules.split(' '))
  })

  test('a module is loaded for a line that reads its variable, though no program runs before the next is loaded', async () => {
    const { batchScript } = await travels('module load a; module load b; B=$ROOT_OF_B; module load c; run')
    expect(batchScript.standIns.moduleSets).toEqual([[], [], ['a', 'b'], ['a', 'b', 'c']])
  })

  test.each(['Python/3.12', 'anaconda'])('the module %s brings python, though the shell has its own', async (name) => {
    const setting = { files: { 'shims/python': '' }, env: { PATH: 'ROOT/shims' } }
    expect((await travels(`module load ${name}; python fit.py`, '', setting)).modules).toEqual([name])
  })

  test('a module that the shell has loaded is needed if the script calls its program', async () => {
    const setting = {
      files: { 'apps/bwa/0.7/bin/bwa': '' },
      env: { LOADEDMODULES: 'StdEnv:bwa/0.7', PATH: 'ROOT/apps/bwa/0.7/bin' },
    }
    expect((await travels('bwa mem', '', setting)).batchScript.standIns.moduleSets).toEqual([['bwa/0.7']])
  })

  test.each([
    'source activate ml; python fit.py',
    'source ~/conda/bin/activate; conda activate ml; python fit.py',
    'eval "$(~/conda/bin/conda shell.bash hook)"; mamba activate ~/conda/envs/ml',
    '. $(conda info --base)/etc/profile.d/conda.sh; conda activate ../conda/envs/ml/',
    'srun micromamba run --name=ml python fit.py',
    '$HOME/conda/envs/ml/bin/python fit.py',
    'export PATH=~/conda/envs/ml/bin:$PATH; python fit.py',
  ])('%j takes that environment along, and no other', async (body) => {
    const { folders, software } = await travels(body, '', { env: { VIRTUAL_ENV: '' } })
    expect(folders).toEqual(['ROOT/home/conda/envs/ml'])
    expect(software[0].searchPaths?.PATH).toBeUndefined()
  })

  test("conda's hook activates base, as in the lines that `conda init` writes, unless .condarc says no", async () => {
    const bashrc = `setup="$('ROOT/home/conda/bin/conda' 'shell.bash' 'hook' 2> /dev/null)"
if [ $? -eq 0 ]; then eval "$setup"; else . ROOT/home/conda/etc/profile.d/conda.sh; fi`
    const foldersWith = async (condarc) => {
      const files = { 'home/.bashrc': bashrc, 'home/.condarc': condarc }
      return (await travels('. ~/.bashrc; python fit.py', '', { files })).folders
    }
    expect(await foldersWith('')).toEqual(['ROOT/home/conda'])
    expect(await foldersWith('auto_activate_base: false')).toEqual([])
  })

  test("a venv, the active environment and conda's base travel where the script runs in them", async () => {
    const env = { CONDA_PREFIX: 'ROOT/home/conda/envs/ml', PATH: 'ROOT/home/conda/envs/ml/bin' }
    expect((await travels('source venv/bin/activate; date')).folders).toEqual(['ROOT/home/project/venv'])
    expect((await travels('python fit.py', '', { env })).software[0].searchPaths.PATH).toEqual([env.PATH])
    expect((await travels('python fit.py', '', { env: { PATH: 'ROOT/home/conda/bin' } })).folders).toEqual([
      'ROOT/home/conda',
    ])
  })
})

test.each([
  "sed -n '/^>/p;/a/d' data/a.csv | awk -F/ '/x/ { print $1 }' | grep /no/such | cut -d/ -f1 | tr / _ > /dev/null",
  'echo "see /no/such/file"; /usr/bin/time -v ls /usr/lib /proc/cpuinfo; cat /etc/os-release # /no/such',
  'W=$(mktemp -d); cp fit.py $W; cd $W; ./fit; cp * $SLURM_SUBMIT_DIR; rm -rf $W /tmp/$USER-$SLURM_JOB_ID',
  'cd $TMPDIR && mkdir -p /tmp/job$SLURM_JOB_ID && run > /tmp/job$SLURM_JOB_ID/out',
  'mkdir -p ROOT/scratch/$SLURM_JOB_ID; cd ROOT/scratch/$SLURM_JOB_ID; ~/project/fit --out=ROOT/scratch/earlier.txt',
  '[ -d venv ] || { python3 -m venv venv; venv/bin/pip install x; }; . venv/bin/activate',
  `${[...'abcde'].map((name) => `for ${name} in 1 2 3 4 5 6 7 8 9; do`).join(' ')} run $a $e ${'; done'.repeat(5)}`,
  'rm -f fit.py *.tmp; echo > fit.py; date > new; gzip new',
  '#SBATCH -n 4\nsrun -N1 -n1 --exclusive -c 1 run & wait; mpirun -np $SLURM_NTASKS --mca btl self run',
  'scontrol show job $SLURM_JOB_ID; H=$(scontrol show hostnames | head -1); sacct -j $SLURM_JOB_ID; nvidia-smi',
  'i=0; while [ $i -lt 3 ]; do i=$((i + 1)); module load a/1; run; module load a/2; run; done',
  '#SBATCH --dependency=afterok:abc123\necho done',
  '#!/usr/bin/env python3\nsource = open("data/a.csv")\n',
])('%j travels', async (body) => void (await travels(body)))

describe('what cannot travel', () => {
  test.each([
    ['#SBATCH -N 2\nrun', /2: it asks for 2 machines/],
    ['#SBATCH -n 4\nsrun ./fit', /3: srun starts 4 tasks/],
    ['srun --container-image=x run', /2: srun --container-image/],
    ['run > /no/such/$SLURM_JOB_ID.out', /2: \/no\/such\/\*.out is not here/],
    ['rm data/*', /2: it removes or renames ROOT\/home\/project\/data\/a.csv/],
    [
      '#SBATCH -d afterok:abc123\nwc -l not-yet.txt',
      /2: it waits for other jobs\njob.sh:3: its files would be sent now/,
    ],
    ['R=ROOT/refs\n\nalign --ref=$R/genome.fa', /4: no other site has ROOT\/refs\/genome.fa: send it with --inputs/],
    ['align ROOT/refs/genome', /2: .*--inputs 'ROOT\/refs\/genome.\*'/],
    ['for f in ROOT/refs/*.fa; do\necho; done', /2: no other site has ROOT\/refs\/\*.fa/],
    ['run <<END\ninput = ROOT/refs/genome.fa\nEND', /2: no other site has/],
    ['export DB=../../refs', /2: no other site has ROOT\/refs/],
    ['cat ~/.ssh/id_rsa', /2: no other site has ROOT\/home\/.ssh/],
    ['cd /no/such/project', /2: \/no\/such\/project is not here/],
    ['cat $UNSET/x/y', /2: \/x\/y is not here/],
    ['fit list.txt', /2: list.txt:2: no other site has ROOT\/refs\/genome.fa/],
    ['\nbash step.sh ROOT/refs', /3: step.sh:1: no other site has ROOT\/refs\/genome.fa/],
    ['source .env', /2: it uses .*\.env, which may be private/],
    ['login $HF_TOKEN', /2: it reads \$HF_TOKEN .*--secret HF_TOKEN/],
    ['login $AWS_SECRET', /2: it reads \$AWS_SECRET/],
    ['login $LICENCE', /2: it reads \$LICENCE/],
    ['python3 glob.py', /2: glob.py:1: no other site has ROOT\/refs\/\*.fa/],
    ['python3 packages.py', /2: no other site has ROOT\/home\/.local\/lib\/python3.11\/site-packages/],
    ['Rscript -e "library(zoo)"', /2: no other site has ROOT\/home\/R\/x86_64-library\/4.2/],
    ['mv fit.py old.py', /2: it removes or renames/],
    ['module load $(cat list.txt)', /2: which modules/],
    ['module use ~/modules', /2: the module files in ROOT\/home\/modules are your own/],
    ['if [ -f ~/.bashrc ]; then\n. ~/.bashrc\nmodule load a\nfi', /4: this depends on a test for/],
    ['conda activate env$SLURM_ARRAY_TASK_ID', /2: which environment env\*/],
    ['[ -f ~/.bashrc ] || exit 1', /2: this depends on a test for/],
    ['conda activate other', /2: there is no environment other here/],
    ['python3 -m pip install x', /2: it installs packages/],
    ['mytool', /2: mytool is ROOT\/home\/bin\/mytool.*--software ROOT\/home\/bin/],
    ['id=$(sbatch --parsable next.sh)', /2: sbatch needs the batch system/],
    ["trap 'scontrol requeue $SLURM_JOB_ID' USR1", /2: scontrol needs the batch system/],
    ['timeout 1h srun singularity exec x.sif run', /2: singularity cannot run/],
    ['#!/bin/tcsh\nmodule load a\n', /2: .*only in bash and sh/],
    ['if true; then', /\d: it cannot be read as a shell script/],
    ['f() { f; f; }; f', /2: it takes too many turns/],
  ])('%j runs in place, and submit gives the line', async (body, reason) => {
    const files = {
      'home/project/list.txt': '# ROOT/scratch\nROOT/refs/genome.fa',
      'home/project/step.sh': 'cat "$1"/genome.fa',
      'home/project/glob.py': 'glob("../../refs/*.fa")',
      'home/project/packages.py': 'import tqdm.auto',
      'home/.local/lib/python3.11/site-packages/tqdm/__init__.py': '',
      'home/R/x86_64-library/4.2/zoo/DESCRIPTION': '',
      'home/bin/mytool': '',
    }
    const { spec, stderr } = await submit(body, '', {
      files,
      env: {
        HF_TOKEN: 'abc',
        AWS_SECRET: '/k7MDENG/bPxRfi',
        LICENCE: '550e8400-e29b-41d4-a716-446655440000',
        PATH: 'ROOT/home/bin:/usr/bin:/bin',
      },
    })
    expect(stderr).toMatch(new RegExp(`stays at home:\njob.sh:${reason.source}`))
    expect(spec).toMatchObject({ workdir: 'ROOT/home/project', inputs: [] })
  })

  test('with only other sites named, it is refused', async () => {
    expect(await submit('sbatch next.sh', '--site hpc')).toMatchObject({
      status: 2,
      stderr: expect.stringMatching(/^job.sh:2: sbatch/),
    })
  })
})
