import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { pino } from 'pino'
import { expect, onTestFinished, test, vi } from 'vitest'
import { siteFolder } from '../../../node/base/site-folder.ts'
import { endLocalWorker } from '../../../node/runners/local/worker-process.ts'
import { Runners } from '../../../node/site/runners.ts'
import { newAttempt, PLAIN_LAUNCH, scratchFolder } from '../runners/test-runner.ts'

/** A local runner behind the site's wiring. `calls` records what the driver and the storage are asked to do. */
async function startSite({ adopt = async () => {}, commit = async () => {}, modules = [] } = {}) {
  const folder = siteFolder(scratchFolder())
  writeFileSync(join(folder.root, 'modules-local.json'), JSON.stringify({ modules, moduleBranches: [] }))
  const calls: string[] = []
  const note = (call: string) => () => void calls.push(call)
  const runners = new Runners({
    folder,
    config: { runners: [{ kind: 'local', gpus: 0 }], labels: {}, guests: { sites: 'all', modules: 'free' } },
    overlay: { provide: (key) => calls.push(`provide ${key}`) },
    log: pino({ level: 'silent' }),
    isolation: { terms: { kind: 'none' } },
    storage: { blobs: { adopt }, pin: note('pin'), letGo: note('letGo') },
    driver: { commit: ({ type }) => commit(calls.push(type)), flush: note('flush') },
  })
  onTestFinished(() => runners.stop().then(() => endLocalWorker(folder)))
  await runners.start()
  const attempt = newAttempt()
  const worker = runners.worker('local')
  worker.send([{ type: 'run', launch: { ...PLAIN_LAUNCH, attempt, script: 'echo 1 > out' } }])
  await expect.poll(() => calls).toContain('pin')
  return { runners, calls, forget: () => worker.send([{ type: 'forget', attempt }]) }
}

const never = () => new Promise(() => {})

test("an outcome's files stay pinned until it is committed", async () => {
  const committed = Promise.withResolvers()
  const { calls } = await startSite({ commit: () => committed.promise })
  await expect.poll(() => calls).toContain('attempt-ended')
  expect(calls).not.toContain('letGo')
  committed.resolve()
  await expect.poll(() => calls.at(-1)).toBe('letGo')
})

test('the files of an attempt that is forgotten while they are being stored are unpinned', async () => {
  const { calls, forget } = await startSite({ adopt: never })
  forget()
  expect(calls.at(-1)).toBe('letGo')
})

test("a worker's going down is committed at once, and only then are its files unpinned", async () => {
  const { runners, calls } = await startSite({ adopt: never })
  calls.length = 0
  runners.reconnect()
  await expect.poll(() => calls.slice(0, 4)).toEqual(['worker-down', 'flush', 'letGo', 'worker-up'])
})

test.each([
  ['gcc/12', true],
  ['matlab/2024', false],
])('a site that restarts knows of its module %s at once, and publishes that if it is lent', async (name, isLent) => {
  vi.stubEnv('PEERBATCH_MODULES', undefined)
  const { calls } = await startSite({ modules: [name] })
  expect(calls[0]).toBe(isLent ? 'provide modules' : 'worker-up')
})
