/** A host's lack of room fails no good task. Its disk is a small tmpfs, and its guests are sandboxed. */
import { appendFileSync, readFileSync, rmSync, statfsSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { newLab } from '../support/lab.ts'

const MiB = 2 ** 20

async function withSmallHost(disk, cpus) {
  const lab = newLab()
  const home = await lab.add('home', { cpus: 1 })
  return { lab, home, host: await lab.add('host', { disk, cpus }) }
}

const countsOf = async (home, jobId) => (await home.call('job.get', { jobId })).counts

test("tasks wait while their only host's disk is full, before they start and in mid-sweep", async () => {
  const { lab, home, host } = await withSmallHost('100m', 2)
  const filler = join(host.disk, 'filler')
  /** Fills it again and again, as the host frees what it can. */
  async function fillUntil(read, text) {
    const readWhenFull = () => {
      expect(() => appendFileSync(filler, Buffer.alloc(100 * MiB))).toThrow(/ENOSPC/)
      return read()
    }
    await expect.poll(readWhenFull, { interval: 250 }).toContain(text)
  }
  const hostsWarnings = async () => (await host.call('site.status')).warnings.join()

  await fillUntil(hostsWarnings, 'disk')
  const cwd = lab.folder('mkdir in; for n in $(seq 40); do echo $n > in/$n; done')
  const flags = '--site host --array 1-40 --inputs in/{index}'
  const jobId = await home.submit(flags, 'sleep 0.1; cp in/{index} out', cwd)
  await fillUntil(async () => (await home.call('job.get', { jobId })).reason ?? '', "host's disk is too full")
  rmSync(filler)

  // A task that ends just now keeps its slot until its output fits, so the job may give no reason this time.
  await expect.poll(async () => (await countsOf(home, jobId)).succeeded).toBeGreaterThan(2)
  await fillUntil(hostsWarnings, 'disk')
  rmSync(filler)
  expect((await home.cli(['wait', jobId])).code).toBe(0)
  await home.cli(['fetch', jobId, '--to', 'got'], cwd)
  for (let index = 1; index <= 40; index++)
    expect(readFileSync(join(cwd, `got/${index}/out`), 'utf8')).toBe(`${index}\n`)
})

test('tasks that need more scratch than one host has run at the other', async () => {
  const { home, host } = await withSmallHost('100m', 2)
  const jobId = await home.submit('--array 1-20 --wait', 'head -c 95M /dev/zero > "$TMPDIR/scratch"; sleep 0.1')
  expect(await countsOf(home, jobId)).toMatchObject({ succeeded: 20 })
  expect((await home.cli(['explain', jobId])).stdout).toMatch(new RegExp(`${host.name} .*(disk|room)`))
})

test("a task that passes a host's own limit, and has nowhere else to go, fails after one run", async () => {
  const { home } = await withSmallHost('100m', 4)
  const jobId = await home.submit('--site host --wait', 'head -c 40M /dev/zero > scratch')
  expect(await home.tasks(jobId)).toMatchObject([
    { state: 'failed', attempts: 1, reason: expect.stringMatching(/^disk limit/) },
  ])
})

test('a finished task is kept though its disk could not hold its output twice', async () => {
  const { lab, home, host } = await withSmallHost('200m', 1)
  const cwd = lab.folder('head -c 85M /dev/urandom > cached')
  await home.submit('--site host --inputs cached --wait', 'true', cwd)
  const script = 'seq 8000000 > big; sha256sum big'
  const jobId = await home.submit('--site host --when-unreachable wait --wait --to got', script, cwd)
  expect(await home.tasks(jobId)).toMatchObject([{ state: 'succeeded', attempts: 1 }])
  const [{ files }] = (await home.call('job.outputs', { jobId })).tasks
  expect(await home.logs(jobId)).toBe(`${files[0].sha256}  big\n`)
  const { bavail, bsize } = statfsSync(host.disk)
  expect(2 * statSync(join(cwd, 'got/big')).size).toBeGreaterThan(bavail * bsize)
})

test("cached inputs give way to a task's scratch", async () => {
  const { lab, home } = await withSmallHost('200m', 1)
  await home.submit('--site host --inputs cached --wait', 'true', lab.folder('head -c 80M /dev/urandom > cached'))
  const jobId = await home.submit('--site host --wait', 'head -c 140M /dev/zero > "$TMPDIR/scratch"')
  expect(await countsOf(home, jobId)).toMatchObject({ succeeded: 1 })
})
