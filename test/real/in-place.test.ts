/** Work that runs at sandboxed sites, which cannot see its folder, and whose outputs return there. Needs root. */
import { execFile, execFileSync } from 'node:child_process'
import { randomBytes, randomInt } from 'node:crypto'
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { Lab, type Site } from '../support/lab.ts'
import { peerbatch } from '../support/testnet.ts'

const lab = new Lab()
let home: Site

beforeAll(async () => {
  chmodSync(lab.dir, 0o755)
  home = await lab.add('home', { cpus: 2 })
  await Promise.all(['north', 'south'].map((name) => lab.add(name, { cpus: 4 })))
})
afterAll(() => lab.end())

function folderWith(files) {
  const dir = lab.folder()
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true })
    writeFileSync(join(dir, path), text)
  }
  return { dir, read: (path) => readFileSync(join(dir, path), 'utf8') }
}

describe.concurrent('deliver', () => {
  function project(script, fields = {}) {
    const made = folderWith({ all: 'head\n', 'out-1': 'earlier' })
    const { dir } = made
    const job = {
      script,
      inputs: ['all'],
      mounts: { [dir]: '.' },
      cwd: dir,
      deliver: [{ to: dir }],
      placement: { sites: ['north'] },
    }
    writeFileSync(join(dir, 'job.json'), JSON.stringify({ ...job, ...fields }))
    return made
  }
  const tokenOf = async (...args) => ['--token', (await home.cli(['user', 'add', ...args])).stdout.trim()]

  test("an array's files land together with no client, a failed or cancelled task's too", async ({ expect }) => {
    const script = 'i=$PEERBATCH_TASK_INDEX; echo $i >> "$PWD/all"; pwd > out-$i; [ $i != 3 ]'
    const { dir, read } = project(script, { array: '1-3' })
    const jobId = (await home.cli(['submit', 'job.json'], dir)).stdout.trim()
    const job = await home.call('job.wait', { jobId })
    expect(job).toMatchObject({
      counts: { succeeded: 2, failed: 1 },
      warning: expect.stringContaining('peerbatch explain'),
    })
    expect(read('all').split('\n').sort()).toEqual(['', '1', '2', '3', 'head'])
    expect([1, 2, 3].map((index) => read(`out-${index}`))).toEqual(Array(3).fill(`${dir}\n`))
    expect((await home.cli(['explain', jobId])).stdout).toContain(`moved ${dir}/out-1`)

    const endless = project('echo so far | tee partial; sleep 600')
    const cancelled = (await home.cli(['submit', 'job.json'], endless.dir)).stdout.trim()
    await expect.poll(() => home.logs(cancelled)).toContain('so far')
    await home.call('job.cancel', { jobId: cancelled })
    await expect.poll(() => endless.read('partial')).toBe('so far\n')
  })

  test("a user's outputs are written with their account's rights, and a retry mends a refusal", async ({
    onTestFinished,
  }) => {
    const [account, uid] = [`pb${randomBytes(4).toString('hex')}`, randomInt(1_700_000_000, 1_790_000_000)]
    execFileSync('useradd', ['--no-log-init', '--no-create-home', '--uid', String(uid), account], { stdio: 'ignore' })
    onTestFinished(() => void execFileSync('userdel', ['--force', account], { stdio: 'ignore' }))
    const token = await tokenOf('ada', '--account', account)
    const { dir, read } = project('echo made > new')
    const refused = await home.cli(['submit', 'job.json', '--wait', ...token], dir)
    expect([refused.code, existsSync(join(dir, 'new'))]).toEqual([1, false])
    expect(refused.stderr).toMatch(/delivery: EACCES.*peerbatch retry/)

    const jobId = refused.stdout.trim()
    execFileSync('chown', [account, dir])
    await home.call('job.retry', { jobId })
    expect(await home.call('job.wait', { jobId })).toMatchObject({ state: 'succeeded' })
    expect([read('new'), statSync(join(dir, 'new')).uid, (await home.tasks(jobId))[0].attempts]).toEqual([
      'made\n',
      uid,
      1,
    ])
  })

  test('for a user with no account the node writes nothing, and the command delivers, once', async () => {
    const token = await tokenOf('bob')
    const { dir, read } = project('echo more >> all')
    const submitted = await home.cli(['submit', 'job.json', ...token], dir)
    const jobId = submitted.stdout.trim()
    expect(submitted.stderr).toContain('no Unix account')
    await home.call('job.wait', { jobId })
    expect(read('all')).toBe('head\n')
    for (const command of [['wait'], ['fetch', '--in-place']]) {
      expect(await home.cli([...command, jobId, ...token])).toMatchObject({ code: 0 })
      expect(read('all')).toBe('head\nmore\n')
    }
  })
})

describe.concurrent('Snakemake', () => {
  async function snakemake(cwd, ...args) {
    const profile = (await peerbatch(['snakemake', 'profile'])).stdout.trim()
    // With CI=true, Snakemake asks for the status every second instead of every ten.
    const env = {
      PATH: '/usr/bin:/bin:'.concat(process.env.PATH),
      HOME: cwd,
      CI: 'true',
      PEERBATCH_DIR: home.dir,
      TOKEN: 'let-me-in',
    }
    return new Promise((resolve) => {
      execFile('snakemake', ['--profile', profile, ...args], { cwd, env }, (error, stdout, stderr) =>
        resolve({ code: error?.code ?? 0, log: stdout + stderr }),
      )
    })
  }

  test('runs its rules at two other sites, and a second run finds nothing to do', async () => {
    const reference = folderWith({ 'genome.fa': 'ACGT\n' }).dir
    const { dir, read } = folderWith({
      'config.yaml': 'sheet: sheet.txt',
      'sheet.txt': 'from the sheet',
      'reads/a.txt': 'a\n',
      'private.txt': 'not named by any rule',
      'workflow/scripts/report.py':
        'open(snakemake.output[0], "w").write(open(snakemake.input[0] + "/all").read() + snakemake.params.note)',
      'workflow/rules/align.smk': `
rule align:
    input: "reads/{sample}.txt", "${reference}/genome.fa"
    output: temp("aligned/{sample}.txt")
    log: "logs/{sample}.log"
    benchmark: "benchmarks/{sample}.tsv"
    resources: peerbatch_site="north"
    shell: "test ! -r priv*; cat {input} > {output}; echo $PEERBATCH_SITE $TOKEN > {log}; "
           "echo '# changed' >> workflow/Snakefile; touch snakemake.py .Rprofile logs/unnamed"`,
      'workflow/Snakefile': `
configfile: "config.yaml"
envvars: "TOKEN"
SAMPLES = glob_wildcards("reads/{sample}.txt").sample

rule report:
    input: "merged", workflow.source_path("rules/align.smk")
    output: "report.txt"
    params: note=f'{open(config["sheet"]).read()} {os.path.getsize(os.path.expanduser("~/reads/a.txt"))}'
    group: "last"
    resources: peerbatch_site="south"
    script: "scripts/report.py"

rule merge:
    input: expand("aligned/{sample}.txt", sample=SAMPLES)
    output: directory("merged")
    group: "last"
    resources: peerbatch_site="south"
    shell: "mkdir {output}; cat {input} > {output}/all; echo $PEERBATCH_SITE >> {output}/all"

include: "rules/align.smk"`,
    })
    const first = await snakemake(dir)
    expect(first.code, first.log).toBe(0)
    expect([read('report.txt'), read('logs/a.log')]).toEqual(['a\nACGT\nsouth\nfrom the sheet 2', 'north let-me-in\n'])
    expect(read('benchmarks/a.tsv')).toMatch(/^s\t/)
    expect(read('workflow/Snakefile')).not.toContain('# changed')
    const left = ['aligned/a.txt', 'snakemake.py', '.Rprofile', 'logs/unnamed']
    expect(left.filter((path) => existsSync(join(dir, path)))).toEqual(['logs/unnamed'])
    expect(readdirSync(dir).filter((name) => name.startsWith('.replaced'))).toEqual([])
    expect((await snakemake(dir)).log).toContain('Nothing to be done')
  })

  test("brings back a failed rule's log, and does not send a rule that would not run as at home", async () => {
    const { dir, read } = folderWith({
      '.hidden': '',
      'secrets.yaml': '',
      'parts/a': 'a',
      'parts/b': 'b',
      Snakefile: `
rule all:
    input: "fails", "system", "differs", "variable", "key"

rule key:
    output: "key"
    resources: peerbatch_site="north"
    shell: "cp secrets.yaml {output}"

rule variable:
    output: "variable"
    params: lambda wildcards: os.environ.get("TOKEN", "a default")
    resources: peerbatch_site="north"
    shell: "echo {params} > {output}"

rule fails:
    input: "parts/a"
    output: "fails"
    log: "fails.log"
    resources: peerbatch_site="north"
    shell: "cat parts/* > {output} 2> {log}"

rule differs:
    input: "Snakefile" if os.path.exists(".hidden") else []
    output: "differs"
    resources: peerbatch_site="south"
    shell: "touch {output}"

rule system:
    input: "/etc/passwd"
    output: "system"
    resources: peerbatch_site="south"
    shell: "touch {output}"`,
    })
    const { code, log } = await snakemake(dir, '--keep-going')
    expect([code, read('fails.log'), existsSync(join(dir, 'fails'))], log).toEqual([
      1,
      'cat: parts/b: Permission denied\n',
      false,
    ])
    expect([log.includes('Error in rule differs'), existsSync(join(dir, 'differs'))], log).toEqual([true, false])
    expect(log).toContain('variable cannot be sent to north, as it uses your variable TOKEN')
    expect(log).toMatch(/key cannot be sent to north, as \S+secrets.yaml may hold a secret/)
    expect(log).toContain('system cannot be sent to south, as /etc/passwd cannot be shown at another site')
  })
})
