/** Nothing that a user has made or has yet to see is lost, in their folder or at their node. */
import { readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { Lab, type Site } from '../support/lab.ts'

const lab = new Lab()
let home: Site

beforeAll(async () => {
  home = await lab.add('home')
})
afterAll(() => lab.end())

/** The content of each file by its path, with `~` for the hidden folders. */
function filesIn(dir) {
  const files = readdirSync(dir, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile())
  const paths = files.map((entry) => join(entry.parentPath, entry.name))
  const shown = (path) => path.slice(dir.length + 1).replace(/^\.replaced-[^/]+/, '~')
  return Object.fromEntries(paths.map((path) => [shown(path), readFileSync(path, 'utf8').trim()]))
}

test('fetch moves an edited file aside, and says so', async () => {
  const cwd = lab.folder()
  const jobId = await home.submit('--wait --to got', 'echo 1 > a; mkdir d; echo 2 > d/b; chmod 500 d', cwd)
  expect((await home.cli(['fetch', jobId, '--to', 'got'], cwd)).stderr).toBe('')
  writeFileSync(join(cwd, 'got/a'), 'edited')
  expect((await home.cli(['fetch', jobId, '--to', 'got'], cwd)).stderr).toMatch(/moved to got\/\.replaced-.*: a\n/)
  expect(filesIn(join(cwd, 'got'))).toEqual({ a: '1', 'd/b': '2', '~/a': 'edited' })
})

test.each([
  ['by this release', (cwd) => home.submit('--array 0-2 --wait --to got', 'echo old > r; echo old > s', cwd)],
  [
    'by other means',
    (cwd) => lab.folder(`cd ${cwd}; for n in 0 1 2; do mkdir got/$n; echo old | tee got/$n/r > got/$n/s; done`),
  ],
])("a sweep's results do not mingle with those that were put there %s", async (_, fill) => {
  const cwd = lab.folder('mkdir got; echo mine > got/notes')
  await fill(cwd)
  await home.submit('--array 0-1 --wait --to got', 'echo new > r', cwd)
  const old = ['0/r', '0/s', '1/r', '1/s', '2/r', '2/s'].map((path) => [`~/${path}`, 'old'])
  expect(filesIn(join(cwd, 'got'))).toEqual({ notes: 'mine', '0/r': 'new', '1/r': 'new', ...Object.fromEntries(old) })
})

test("an earlier job's file is moved aside, unless it lies in the working folder", async () => {
  const cwd = lab.folder('mkdir -p here/2024; echo mine > here/2024/a')
  for (const name of ['first', 'second']) {
    await home.submit('--wait --to got', `echo 1 > ${name}`, cwd)
    await home.submit('--wait --to .', `echo 1 > ${name}`, join(cwd, 'here'))
  }
  expect(filesIn(join(cwd, 'got'))).toEqual({ second: '1', '~/first': '1' })
  expect(filesIn(join(cwd, 'here'))).toEqual({ first: '1', second: '1', '2024/a': 'mine' })
})

test('the files of a failed attempt can be fetched after a retry', async () => {
  const cwd = lab.folder()
  const jobId = await home.submit('--retries 0 --wait', 'echo $PEERBATCH_ATTEMPT > n; [ $PEERBATCH_ATTEMPT = 2 ]', cwd)
  await home.cli(['retry', jobId])
  await home.cli(['wait', jobId])
  await home.cli(['fetch', jobId, '--to', 'both/last'], cwd)
  await home.cli(['fetch', jobId, '--to', 'both/first', '--attempt', '1'], cwd)
  expect(filesIn(join(cwd, 'both'))).toEqual({ 'first/n': '1', 'last/n': '2' })
  const never = await home.cli(['fetch', jobId, '--to', 'third', '--attempt', '3'], cwd)
  expect(never).toMatchObject({ code: 1, stderr: expect.stringContaining('no task has ended an attempt 3') })
})

test('retention deletes only the results that their user has had', async () => {
  const site = await lab.add('forgetful', { settings: 'storage: { retention: 1s }\n' })
  const submit = (script) => site.submit('--site forgetful', script)
  const hasEnded = async (jobId) => (await site.call('job.get', { jobId })).state === 'succeeded'
  const listed = async () => (await site.call('job.list')).jobs.map(({ jobId }) => jobId).sort()
  const [filed, printed] = [await submit('echo 1 > a; echo chatter'), await submit('echo 42')]
  await expect.poll(async () => (await hasEnded(filed)) && hasEnded(printed)).toBe(true)
  await site.cli(['fetch', printed, '--to', 'nothing'])
  // This one has no result, so its going shows that the others were looked at.
  await submit('true')
  await expect.poll(listed).toEqual([filed, printed].sort())
  await site.cli(['fetch', filed, '--to', 'filed'])
  await submit('true')
  await expect.poll(listed).toEqual([filed, printed].sort())
  expect(await site.logs(filed)).toBe('chatter\n')
  await expect.poll(listed).toEqual([printed])
  expect(await site.logs(printed)).toBe('42\n')
  await expect.poll(listed).toEqual([])
})
