import { mkdirSync, readdirSync, readFileSync, realpathSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { Job, linesOf, sharedFederation } from '../support/shared-testnet.ts'

const federation = sharedFederation({ cpus: [2, 1] })
const home = federation.site(1)

function folderWith(files: Record<string, string>) {
  const dir = realpathSync(dirname(federation.scratch('x')))
  for (const [name, text] of Object.entries(files)) writeFileSync(join(dir, name), text)
  return dir
}

async function submit(cwd: string, args: string[], env = {}) {
  const { code, stdout, stderr } = await federation.testnet.cli(0, ['submit', ...args], { cwd, env })
  expect(code, stderr).toBe(0)
  return new Job(home, stdout.trim())
}

function contents(dir: string) {
  return Object.fromEntries(readdirSync(dir).map((name) => [name, readFileSync(join(dir, name), 'utf8')]))
}

test('an unchanged array script runs in place, and leaves its logs where sbatch would', async () => {
  const script = `#!/bin/sh
#SBATCH --job-name="it's a fit"
#SBATCH --array=1-5:4%1
#SBATCH --cpus-per-task=2   # both
#SBATCH --partition=short
echo "$SLURM_JOB_NAME: $SLURM_ARRAY_TASK_ID of $SLURM_ARRAY_TASK_COUNT, $SLURM_CPUS_PER_TASK CPUs, $COLOUR, $1"
test "$SLURM_SUBMIT_DIR" = "$PWD" && echo "$SLURM_ARRAY_JOB_ID" >&2
`
  const dir = folderWith({ 'fit.sh': script })
  const job = await submit(dir, ['fit.sh', '$(a b)'], { COLOUR: 'red' })
  await job.ends()
  const log = (index) => `it's a fit: ${index} of 2, 2 CPUs, red, $(a b)\n${job.id}\n`
  expect(contents(dir)).toEqual({
    'fit.sh': script,
    [`slurm-${job.id}_1.out`]: log(1),
    [`slurm-${job.id}_5.out`]: log(5),
  })
  expect(await job.log({ index: 5 })).toBe(log(5))
})

test('a script travels to another site, and its logs come home', async () => {
  const script = '#!/bin/sh\n#SBATCH -a 7 -o logs/%x-%3a.out -e logs/%%.err -i words\ncat; echo "$PEERBATCH_SITE" >&2\n'
  const dir = folderWith({ 'a.sh': script, words: 'hello\n' })
  await submit(dir, ['--site', 'site-2', '--inputs', 'words', '--wait', '--to', 'out', 'a.sh'])
  expect(contents(join(dir, 'out/logs'))).toEqual({ 'a.sh-007.out': 'hello\n', '%.err': 'site-2\n' })
})

test("a Grid Engine script waits for a job by its name, and that one's log can be read while it runs", async () => {
  const gate = federation.gate()
  const dir = folderWith({
    'first.sh': `#!/bin/sh\n#$ -N First -j y -o all.log\necho "task $SGE_TASK_ID"; ${gate.wait}; echo done; exit 3\n`,
    'second.sh':
      '#$ -S /bin/sh -hold_jid Fir* -t 2 -o logs -e logs/$JOB_NAME.$TASK_ID\ntail -n 1 all.log; echo $NSLOTS >&2',
    'all.log': 'earlier\n',
  })
  mkdirSync(join(dir, 'logs'))
  const first = await submit(dir, ['first.sh'])
  const second = await submit(dir, ['second.sh'])
  await first.reaches({ running: 1 })
  await expect.poll(() => first.log()).toBe('task undefined\n')
  gate.open()
  await second.ends()
  expect(await first.tasks()).toMatchObject([{ state: 'failed', exitCode: 3 }])
  expect(linesOf(join(dir, 'all.log'))).toEqual(['earlier', 'task undefined', 'done'])
  expect(contents(join(dir, 'logs'))).toEqual({ [`second.sh.o${second.id}.2`]: 'done\n', 'second.sh.2': '1\n' })
})

test('a workdir that the home lacks is refused at once', async () => {
  const { code, stderr } = await home.cli('submit', '--chdir', federation.scratch('absent'), '--', 'true')
  expect([code, stderr]).toEqual([2, expect.stringMatching(/there is no folder .*absent at site-1/)])
})

test('a cancelled script may clean up, and exported functions reach it', async () => {
  const dir = folderWith({
    'a.sh': "#!/bin/bash\n#SBATCH -o log\ntrap 'farewell; exit' TERM\necho hello; sleep 600 & wait\n",
  })
  const job = await submit(dir, ['a.sh'], { 'BASH_FUNC_farewell%%': '() { echo bye; }' })
  await expect.poll(() => linesOf(join(dir, 'log'))).toEqual(['hello'])
  await job.cancel()
  await expect
    .poll(() => linesOf(join(dir, 'log')))
    .toEqual(['hello', 'bye', expect.stringContaining(`JOB ${job.id} ON`)])
})

test('no two tasks of scripts share a number, even after a deletion and a restart, and a number leads to its job', async () => {
  const dir = folderWith({
    'a.sh': '#!/bin/sh\n#SBATCH -a 5-100000:5\n#SBATCH --mem=9T\n',
    'b.sh': '#!/bin/sh\ntrue\n',
  })
  const array = await submit(dir, ['a.sh'])
  const { stderr } = await home.cli('status', `${Number(array.id) + 2}`)
  expect(stderr).toContain(`is task 15 of job ${array.id}`)
  await array.cancel()
  await array.delete()
  await home.stop()
  await home.start()
  expect(Number((await submit(dir, ['b.sh'])).id)).toBe(Number(array.id) + 20_000)
})
