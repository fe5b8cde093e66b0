import { homedir } from 'node:os'
import { join } from 'node:path'
import { afterEach, describe, expect, test, vi } from 'vitest'
import { scratch } from '../../documents/scratch.ts'
import { peerbatch } from './in-process.ts'

afterEach(() => vi.unstubAllEnvs())

async function submit(content, ...words) {
  const dir = scratch({ 'job.sh': content, 'data.csv': '' })
  const { status, stdout, stderr } = await peerbatch(dir, 'submit', '--dry-run', '--json', 'job.sh', ...words)
  return { dir, status, stderr, ...(stdout && JSON.parse(stdout)) }
}

async function specOf(content, ...words) {
  const { spec, stderr } = await submit(content, ...words)
  expect(spec, stderr).toBeDefined()
  return spec
}

/** Directives are separated by ` | `. */
const scriptOf = (prefix) => (directives) =>
  `#!/bin/bash\n${prefix} ${directives.replaceAll(' | ', `\n${prefix} `)}\nrun\n`
const slurm = scriptOf('#SBATCH')
const gridEngine = scriptOf('#$')

describe('#SBATCH', () => {
  test.each([
    ['--time=30', { timeSeconds: 1800 }],
    ['-t 1:30', { timeSeconds: 90 }],
    ['-t90:00:00', { timeSeconds: 324_000 }],
    ['--time 1-2', { timeSeconds: 93_600 }],
    ['--time=00-01:30  # DD-HH:MM', { timeSeconds: 5400 }],
    ['--time=2-00:00:01', { timeSeconds: 172_801 }],
    ['--time=UNLIMITED', {}],
    ['--time=5 | --time=0', {}],
    ['--mem=4000', { memoryMiB: 4000 }],
    ['--mem 86gb --tmp=1500K', { memoryMiB: 88_064, diskMiB: 2 }],
    ['--mem-per-cpu=2G | -c 4', { cpus: 4, memoryMiB: 8192 }],
    ['-n 3 -c2 --mem-per-c=100', { cpus: 6, memoryMiB: 600 }],
    ['-N 2 | --tasks-per-node=4 | --cpus-per-task=2', { nodes: 2, cpus: 8 }],
    ['-N2-4 -n 5', { nodes: 2, cpus: 3 }],
    ['-n 8 --ntasks-per-node=4', { nodes: 2, cpus: 4 }],
    ['-N 4 -n 1', { nodes: 1, cpus: 1 }],
    ['-n 12 --overcommit', { cpus: 1 }],
    ['--gres=gpu', { gpus: 1 }],
    ['--gres=gpu:a100', { gpus: 1, gpuType: 'a100' }],
    ['--gres=lscratch:10,gpu:1g.5gb:2', { gpus: 2, gpuType: '1g.5gb' }],
    ['-G 8 -N 2', { nodes: 2, gpus: 4 }],
    ['--gpus-per-task=2 -n 2', { cpus: 2, gpus: 4 }],
    [
      '--gpus-per-node v100:2 --cpus-per-gpu=3 --mem-per-gpu=1G',
      { gpus: 2, gpuType: 'v100', cpus: 6, memoryMiB: 2048 },
    ],
  ])('%s', async (directives, resources) => {
    expect((await specOf(slurm(directives))).resources).toEqual(resources)
  })

  test.each([
    ['-J "a #b"c', { name: 'a #bc' }],
    ['--job=a#b', { name: 'a' }],
    ['-J a\\#b', { name: 'a#b' }],
    ['-J | x', { name: 'x' }],
    ['-a 0-15:4%2', { array: '0-15:4%2', batchScript: { stdout: 'slurm-%A_%a.out' } }],
    ['--array=[1-3]', { array: '1-3' }],
    ['--array=1-5,3,2-8:2%0', { array: '1-6,8' }],
    ['--chdir=/scratch', { workdir: '/scratch' }],
    [
      '--mail-type=BEGIN | --mail-type NONE | --mail-type=END,FAIL',
      { batch: { options: ['--mail-type=BEGIN,END,FAIL'] } },
    ],
    ['-M big -p a', { batch: { options: ['--partition=a'] } }],
    ['-d aftercorr:aa', { after: [{ job: 'aa', when: 'succeeded', taskByTask: true }] }],
    ['--no-requeue', { whenUnreachable: 'wait' }],
    ['--requeue=expedite', { whenUnreachable: 'rerun' }],
    [
      '--resources=power:2 --spread-segments --consolidate-segments',
      { batch: { options: ['--resources=power:2', '--spread-segments', '--consolidate-segments'] } },
    ],
    [
      '--out=o/%x.%j -e e -i i --open-mode=append',
      { batchScript: { stdout: 'o/%x.%j', stderr: 'e', stdin: 'i', append: true } },
    ],
    [
      '-d afterok:aa:bb,afterany:cc,afternotok:dd,after:ee',
      {
        after: [
          { job: 'aa', when: 'succeeded' },
          { job: 'bb', when: 'succeeded' },
          { job: 'cc', when: 'ended' },
          { job: 'dd', when: 'failed' },
          { job: 'ee', when: 'started' },
        ],
      },
    ],
    [
      '-p a | -sp b -A lab --exclusive --mail-type END',
      {
        batch: {
          system: 'slurm',
          options: ['--oversubscribe', '--partition=b', '--account=lab', '--exclusive', '--mail-type=END'],
        },
      },
    ],
    [
      '-n 4',
      { batch: { options: ['--ntasks=4', '--cpus-per-task=1'] }, batchScript: { allocation: { SLURM_NTASKS: '4' } } },
    ],
  ])('%s', async (directives, spec) => {
    expect(await specOf(slurm(directives))).toMatchObject(spec)
  })

  test.each([
    ['--time=2h', /--time: "2h" is not a time to Slurm/],
    ['--requeue=fast', /--requeue=expedite/],
    ['--time = 5', /"5" is no option/],
    ['--time=9999-0', /timeSeconds: must be at most/],
    ['--mem=1.5G', /whole number/],
    ['--mem=1G --mem-per-cpu=1G', /only one of/],
    ['--cpus=2', /ambiguous.*--cpus-per-task/],
    ['--partiton=a', /did you mean --partition/],
    ['-mem=4G', /needs two dashes/],
    ['\u2013time=5', /U\+2013/],
    ['-c $CPUS', /no shell reads a directive/],
    ['--array=5-1', /runs backwards/],
    ['--array=1-99999999', /more than/],
    ['-J "a', /never closed/],
    ['--partition | --time=5', /--partition needs a value/],
    ['--begin=16:00', /--begin is not supported/],
    ['-H', /--hold is not supported/],
    ['--signal=B:KILL@60', /no signal for a script/],
    ['-d afterok:a?afterok:b', /not for any one/],
    ['-d afterok:$FIRST', /is no job id/],
    ['--mem-per-gpu=1G', /asks for no GPU/],
    ['hetjob', /heterogeneous/],
  ])('%s is refused with its line', async (directives, message) => {
    const { status, stderr } = await submit(slurm(`-J a | ${directives}`))
    expect([status, stderr]).toEqual([2, expect.stringMatching(new RegExp(`job.sh:3: .*${message.source}`))])
  })

  test("the shell's variables go along only as asked, never to another site, and never with the token", async () => {
    vi.stubEnv('COLOUR', 'red')
    vi.stubEnv('PEERBATCH_TOKEN', 'secret')
    vi.stubEnv('BASH_FUNC_module%%', '() { :; }')
    vi.stubEnv('SBATCH_ACCOUNT', 'mine')
    const all = await specOf(slurm('--export=ALL,A=1 -A theirs'))
    expect(all).toMatchObject({ env: { COLOUR: 'red', A: '1' }, batchScript: { functions: { module: '() { :; }' } } })
    expect(all.batch.options).toEqual(['--account=mine'])
    expect(JSON.stringify(all)).not.toContain('PEERBATCH_TOKEN')
    expect((await specOf(slurm(`--export=COLOUR,"A='x,y'"`))).env).toEqual({ COLOUR: 'red', A: 'x,y' })
    expect((await specOf(slurm('--export=NONE'))).env).toEqual({})
    expect((await specOf(slurm('--export=ALL,A=1'), '--site', 'any')).env).not.toHaveProperty('COLOUR')
  })
})

describe('#$', () => {
  test.each([
    ['-l h_rt=90', { timeSeconds: 90 }],
    ['-l h_rt=1::5', { timeSeconds: 3605 }],
    ['-l h_rt=240:0:0 | -l h_rt=0:1:0 # the last counts', { timeSeconds: 60 }],
    ['-l h_vmem=7.5G | -pe smp 4', { cpus: 4, memoryMiB: 30_720 }],
    ['-l mem_free=1g', { memoryMiB: 954 }],
    ['-l h_vmem=2G,mf=1G,gpu=2', { memoryMiB: 2048, gpus: 2 }],
    ['-l gpu=true -pe mpi 4-8', { gpus: 1, cpus: 4 }],
    ['-soft -l h_rt=5', {}],
  ])('%s', async (directives, resources) => {
    expect((await specOf(gridEngine(directives))).resources).toEqual(resources)
  })

  test.each([
    ['-N a -t 1-10:3 -tc 2', { name: 'a', array: '1-10:3', maxParallel: 2 }],
    ['-t 1:22', { array: '1-22' }],
    ['-cwd -S /bin/zsh', { batchScript: { shell: '/bin/zsh', stdout: '.', stderr: '.', append: true } }],
    ['-wd $HOME/x', { workdir: join(homedir(), 'x') }],
    ['-v A="b c",D=e', { env: { A: 'b c', D: 'e' } }],
    ['-hold_jid aa,bb', { after: ['aa', 'bb'].map((job) => ({ job, when: 'ended' })) }],
    [
      '-q gpu@@lab -m abe -soft -l fast -hard -l rocky -pe smp 2',
      {
        batch: {
          system: 'gridengine',
          options: '-q gpu@@lab -m abe -soft -l fast -hard -l rocky -pe smp 2'.split(' '),
        },
      },
    ],
  ])('%s', async (directives, spec) => {
    expect(await specOf(gridEngine(directives))).toMatchObject(spec)
  })

  test('directives count anywhere in the file, and -j joins the logs', async () => {
    const { batchScript } = await specOf('#!/bin/sh\n#$ -e err\nrun\n#$-j yes -o out\n')
    expect([batchScript.stdout, batchScript.stderr]).toEqual(['out', undefined])
  })

  test.each([
    ['-l h_rt=1:30', /not a time to Grid Engine/],
    ['-l h_vmem=4GB', /not a size to Grid Engine/],
    ['-l tmem=1G, h_vmem=1G', /no spaces in a list/],
    ['-t 0-3', /starts from 1/],
    ['-j', /write y or n/],
    ['-N | a', /value is missing/],
    ['-sync y', /submit --wait/],
    ['-cdw', /unknown option/],
  ])('%s is refused with its line', async (directives, message) => {
    const { status, stderr } = await submit(gridEngine(`-cwd | ${directives}`))
    expect([status, stderr]).toEqual([2, expect.stringMatching(new RegExp(`job.sh:3: .*${message.source}`))])
  })
})

describe('#PBS and #BSUB', () => {
  test.each([
    ['#PBS', '-l nodes=1:ppn=8,mem=4gb -l walltime=18:00:00', { cpus: 8, memoryMiB: 4096, timeSeconds: 64_800 }],
    [
      '#PBS',
      '-lnodes=2:ppn=4:gpus=1:fast | -l mem=8GB, walltime=1:00:00:30',
      { nodes: 2, cpus: 4, gpus: 1, memoryMiB: 4096, timeSeconds: 86_430 },
    ],
    ['#PBS', '-l nodes=a:ppn=2+b:ppn=3,pmem=100mb,vmem=9gb', { nodes: 2, cpus: 3, memoryMiB: 300 }],
    ['#PBS', '-l select=1:ncpus=4:mem=1g:ngpus=2:model=x  # one node', { cpus: 4, memoryMiB: 1024, gpus: 2 }],
    ['#PBS', '-l select=4:ncpus=1:mem=1gb', { cpus: 4, memoryMiB: 4096 }],
    ['#PBS', '-l select=2:ncpus=8:mpiprocs=8', { nodes: 2, cpus: 8 }],
    ['#PBS', '-l select=2:ncpus=8 -l place=pack', { cpus: 16 }],
    ['#BSUB', '-n 2 -R rusage[mem=3]', { cpus: 2, memoryMiB: 6144 }],
    ['#BSUB', '-n 2 -R "select[mem>900] rusage[mem=900]"', { cpus: 2, memoryMiB: 900 }],
    ['#PBS', '-l ncpus=3,walltime=30:00,wd,jobfs=1gb', { cpus: 3, timeSeconds: 1800 }],
    [
      '#BSUB',
      '-n 4 -W 1:30 | -R "span[hosts=1]" | -R "rusage[mem=2GB]" -M 9GB',
      { cpus: 4, timeSeconds: 5400, memoryMiB: 8192 },
    ],
    ['#BSUB', '-n8 -R span[ptile=4] -gpu "num=2:mode=shared" -M 500', { nodes: 2, cpus: 4, gpus: 2, memoryMiB: 500 }],
  ])('%s %s', async (prefix, directives, resources) => {
    expect((await specOf(scriptOf(prefix)(directives))).resources).toEqual(resources)
  })

  test.each([
    ['#PBS', '-N a -t 1-9%2 -d /x -r n', { name: 'a', array: '1-9%2', workdir: '/x', whenUnreachable: 'wait' }],
    ['#PBS', `-v "A='x,y'",B=1 -o login:$PBS_O_WORKDIR/o`, { env: { A: 'x,y', B: '1' }, batchScript: { stdout: 'o' } }],
    [
      '#PBS',
      '-W depend=afterokarray:220000001[].x,afterany:b',
      { after: [{ job: '220000001' }, { job: 'b', when: 'ended' }] },
    ],
    ['#BSUB', '-J a[1-9:2]%3 -w "done(220000001[*])"', { name: 'a', array: '1-9:2%3', after: [{ taskByTask: true }] }],
  ])('%s %s', async (prefix, directives, spec) => {
    expect(await specOf(scriptOf(prefix)(directives))).toMatchObject(spec)
  })

  test.each([
    ['#PBS', '-l walltime=2h', /not a time to PBS/],
    ['#PBS', '-l mem=4000', /in bytes/],
    ['#PBS', '-l nodes=1:ppn=$N', /no shell reads/],
    ['#PBS', '-I', /no terminal/],
    ['#PBS', '-W depend=before:1', /not supported/],
    ['#BSUB', '-w "done(a) || done(b)"', /not supported/],
    ['#BSUB', '-zz 1', /no option of bsub/],
  ])('%s %s is refused with its line', async (prefix, directives, message) => {
    const { status, stderr } = await submit(scriptOf(prefix)(`-q a | ${directives}`))
    expect([status, stderr]).toEqual([2, expect.stringMatching(new RegExp(`job.sh:3: .*${message.source}`))])
  })

  test('what has no effect is listed', async () => {
    expect((await submit(scriptOf('#PBS')('-A lab -m ae -l qos=low'))).stderr).toContain(
      'no effect under peerbatch: -A, -m, -l qos',
    )
  })

  test.each([
    ['run', 'slurm'],
    ['cd $PBS_O_WORKDIR', 'pbspro'],
    ['cd "$PBS_O_WORKDIR$SLURM_SUBMIT_DIR"', 'slurm'],
  ])('with directives for two schedulers, %s is read for %s', async (body, system) => {
    expect(await specOf(`#!/bin/sh\n#PBS -N pbspro\n#SBATCH -J slurm\n${body}\n`)).toMatchObject({
      name: system,
      batchScript: { system },
    })
  })
})

describe("sbatch's command line", () => {
  const run = (line) =>
    peerbatch(
      scratch({ 'job.sh': slurm('-J a --mem-per-cpu=1G -d afterok:aa') }),
      'submit',
      '--dry-run',
      '--json',
      ...line.split(' '),
    )

  test.each([
    [
      '--parsable -Jb -c 2 --time=30 --mem=500 job.sh x',
      { name: 'b', resources: { cpus: 2, timeSeconds: 1800, memoryMiB: 500 } },
    ],
    ['--dependency=afterany:bb --export=A=1 job.sh', { after: [{ job: 'bb', when: 'ended' }], env: { A: '1' } }],
    ['-d afterok:bb -- true', { after: [{ job: 'bb', when: 'succeeded' }] }],
    ['--wrap=true -a 1-2 --exclusive', { name: 'wrap', array: '1-2', script: '#!/bin/sh\ntrue\n' }],
  ])('%s', async (line, spec) => {
    const { stdout, stderr } = await run(line)
    expect(JSON.parse(stdout || '{}').spec, stderr).toMatchObject(spec)
  })

  test.each([
    ['job.sh -n 5', /an argument of the script after --/],
    ['--output x -- true', /only for a Slurm script/],
    ['--time 30 -- true', /ambiguous/],
    ['-t soon job.sh', /the command line: --time/],
  ])('%s is refused', async (line, message) => {
    expect(await run(line)).toMatchObject({ status: 2, stderr: expect.stringMatching(message) })
  })
})

test.each([
  ['#SBTACH --time=5', true],
  ['#sbatch --time=5', true],
  ['# SBATCH --time=5', true],
  ['  #SBATCH --time=5', true],
  ['#BATCH -t 5', true],
  ['#!SBATCH -t 5', true],
  ['#SBATCH: -t 5', true],
  ['SBATCH -t 5', true],
  ['# $ -l h_rt=5', true],
  ['#$ -l h_rt=5', true],
  ['#PBS -l walltime=5', true],
  ['set -e\n#SBATCH --time=5', true],
  ['##SBATCH --time=5', false],
  ['# sbatch --array=1-5 job.sh', false],
  ['# watch -n 1 squeue', false],
  ['#$HOME/bin/old -x', false],
])('%j is not obeyed; warned about: %s', async (lines, isWarned) => {
  const { spec, stderr } = await submit(`#!/bin/sh\n#SBATCH -J a\n${lines}\nrun\n`)
  expect(spec.resources).toEqual({})
  expect(stderr.match(/warning: job.sh:(\d+)/)?.[1]).toBe(isWarned ? `${2 + lines.split('\n').length}` : undefined)
})

test("another scheduler's script is refused", async () => {
  expect(await submit('#!/bin/sh\n#OAR -l walltime=5\n')).toMatchObject({ status: 2, stderr: /job.sh:2: #OAR/ })
})

const CLEAN = slurm('-J Zürich | --time=5')
test.each([
  ['CRLF', CLEAN.replaceAll('\n', '\r\n')],
  ['CR', CLEAN.replaceAll('\n', '\r')],
  ['a byte-order mark', `\uFEFF${CLEAN}`],
  ['UTF-16', Buffer.from(`\uFEFF${CLEAN}`, 'utf16le')],
  ['Latin-1', Buffer.from(CLEAN, 'latin1')],
])('a script saved with %s reads like a clean one', async (_how, content) => {
  expect(await specOf(content)).toMatchObject({ name: 'Zürich', script: CLEAN, resources: { timeSeconds: 300 } })
})

test('a carriage return inside a line stays', async () => {
  const script = "#!/bin/sh\ntr -d '\r'\n"
  expect((await specOf(script)).script).toBe(script)
})

test('a script runs in place and says so, unless it is told to travel', async () => {
  const script = slurm('-o /home/me/logs/%j.out')
  const { dir, spec, stderr } = await submit(script, 'a', '--', '--rate', '1')
  expect(spec).toMatchObject({
    name: 'job.sh',
    workdir: dir,
    batchScript: { submitDir: dir, args: ['a', '--rate', '1'] },
  })
  expect(stderr).toContain('runs in place')
  const travelling = await specOf(script, '--site', 'any', '--inputs', 'data.csv')
  expect(travelling).toMatchObject({ inputs: [{ path: 'data.csv' }], batchScript: { stdout: '%j.out' } })
  expect(travelling).not.toHaveProperty('workdir')
})

test('flags replace directives, with all that followed from them', async () => {
  const script = slurm('-J a -n 4 --mem-per-cpu=1G -t 5 -a 1-9 -p main')
  const { spec, taskCount } = await submit(script, ...'--cpus 2 --time 1h --name b --array 1-3'.split(' '))
  expect(taskCount).toBe(3)
  expect(spec).toMatchObject({
    name: 'b',
    resources: { cpus: 2, memoryMiB: 2048, timeSeconds: 3600 },
    batch: { options: ['--mem-per-cpu=1024', '--partition=main'] },
    batchScript: { allocation: { SLURM_NTASKS: '1', SLURM_CPUS_PER_TASK: '2' } },
  })
})
