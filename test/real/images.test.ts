/** `submit --image`, with each kind of image, to a site where guests are sandboxed. */
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, expect, test } from 'vitest'
import { busyboxImages, startRegistry } from '../support/images.ts'
import { Lab } from '../support/lab.ts'

const lab = new Lab()
const registry = await startRegistry(lab.dir)
afterAll(async () => {
  await registry.stop()
  await lab.end()
})
const images = await busyboxImages(join(lab.dir, 'images'), registry)
const home = await lab.add('home')
await lab.add('peer')
const cache = join(lab.dir, 'cache/peerbatch/images')

test.each(Object.entries(images))('a task at a peer runs in the image from: %s', async (_, reference) => {
  // The forms share one digest, and each is to be read for itself.
  rmSync(cache, { recursive: true, force: true })
  const script = 'echo "$GREETING"; cat /etc/greeting; ls /opt/old; test ! -e /etc/gone; test ! -e /usr/bin/bwrap'
  const jobId = await home.submit(`--site peer --image ${reference}`, script)
  await home.call('job.wait', { jobId })
  const tasks = await home.tasks(jobId)
  expect(tasks, JSON.stringify(tasks) + (await home.logs(jobId, '--stderr'))).toMatchObject([
    { state: 'succeeded', site: 'peer' },
  ])
  expect(await home.logs(jobId)).toBe('hello world\nhello\nnew\n')
})

test('an image that is bad input makes no job, and leaves nothing in the cache', async () => {
  writeFileSync(join(lab.dir, 'cut.tar'), readFileSync(images.ociArchive).subarray(0, 100_000))
  const state = async () => [(await home.call('job.list')).jobs.length, readdirSync(cache)]
  const before = await state()
  for (const [reference, words] of [
    ['cut.tar', 'truncated'],
    [`${registry.host}/test/busybox:2`, 'does not have the tag'],
  ]) {
    const { code, stderr } = await home.cli(['submit', '--image', reference, '--', 'true'])
    expect(stderr).toMatch(new RegExp(`^error: .*cannot use the image ${reference}: .*${words}.*\n$`))
    expect(code).toBe(2)
  }
  expect(await state()).toEqual(before)
})
