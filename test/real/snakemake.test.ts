import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { promisify } from 'node:util'
import { expect, onTestFinished, test } from 'vitest'
import { linesOf, sharedFederation } from '../support/shared-testnet.ts'
import { peerbatch } from '../support/testnet.ts'

const federation = sharedFederation({ cpus: [2] })
const home = federation.site(1)

async function startSnakemake(rules: string) {
  const dir = dirname(federation.scratch('Snakefile'))
  writeFileSync(join(dir, 'Snakefile'), rules)
  const profile = (await peerbatch(['snakemake', 'profile'])).stdout.trim()
  const child = spawn('snakemake', ['--profile', profile], {
    cwd: dir,
    // With CI=true, Snakemake asks for the status every second instead of every ten.
    env: { PATH: process.env.PATH, HOME: dir, CI: 'true', PEERBATCH_DIR: home.folder.root },
    stdio: ['ignore', 'ignore', 'pipe'],
  })
  onTestFinished(() => void child.kill('SIGKILL'))
  const run = { dir, child, log: '', exit: once(child, 'exit').then(([code]) => code) }
  child.stderr.on('data', (text) => (run.log += text))
  return run
}

async function jobs() {
  return (await home.client.call('job.list', {})).jobs
}

test('Snakemake runs a workflow of several rules through a node, across a restart of that node', async () => {
  const gate = federation.gate()
  const run = await startSnakemake(`
rule join:
    input: expand("{sample}.txt", sample=["a", "b"])
    output: "all.txt"
    threads: 2
    resources: mem_mb=1500, runtime=10
    shell: "echo join >> runs; cat {input} > {output}"

rule make:
    output: "{sample,[ab]}.txt"
    shell: "echo {wildcards.sample} >> runs; ${gate.wait}; echo {wildcards.sample} $PEERBATCH_SITE > {output}"
`)
  const runs = () => linesOf(join(run.dir, 'runs')).sort()
  await expect.poll(runs).toEqual(['a', 'b'])

  await home.kill()
  await expect.poll(() => run.log).toContain('the node does not answer')
  gate.open()
  await expect.poll(() => existsSync(join(run.dir, 'b.txt'))).toBe(true)
  await home.start()

  expect(await run.exit, run.log).toBe(0)
  expect(readFileSync(join(run.dir, 'all.txt'), 'utf8')).toBe('a site-1\nb site-1\n')
  expect(runs()).toEqual(['a', 'b', 'join'])
  expect((await jobs()).map(({ name }) => name).sort()).toEqual(['join', 'make sample=a', 'make sample=b'])
})

test("the profile's executables cancel jobs, and call a cancelled or unknown job failed", async () => {
  const profile = (await peerbatch(['snakemake', 'profile'])).stdout.trim()
  const call = async (verb, ...ids) => {
    const env = { PATH: process.env.PATH, PEERBATCH_DIR: home.folder.root }
    return (await promisify(execFile)(join(profile, `peerbatch-${verb}.js`), ids, { env })).stdout
  }
  const [first, second] = await Promise.all([1, 2].map(() => home.submit({ command: ['sleep', '600'] })))
  expect(await call('status', first.id)).toBe('running\n')
  await call('cancel', first.id, second.id)
  await Promise.all([first.ends('cancelled'), second.ends('cancelled')])
  expect(await Promise.all([call('status', first.id), call('status', 'unknown')])).toEqual(['failed\n', 'failed\n'])
})
