import { expect, test } from 'vitest'
import { OWN_CAPABILITIES } from '../../protocols/capabilities.ts'
import { EMPTY_SHA256 } from '../../protocols/tree.ts'
import { at, federation, MINUTE, SECOND, sitesOf } from '../support/federation.ts'

const DELIVERS = { deliver: [{ to: '/home/ann' }], ...at('site-2') }
const FOLDER = { foldersAndLinks: [{ path: 'out/', sha256: EMPTY_SHA256, sizeBytes: 0 }] }

/** The test stands in for the node that writes the files. */
function delivering(outcome = { result: 'succeeded' }) {
  const made = federation([1, 2], { behave: () => ({ outcome: { ...outcome, ...FOLDER } }) })
  const [home] = made.sites
  const orders = []
  made.world.observer.onAction = (_site, action) => action.type === 'deliver' && orders.push(action)
  function answer(end = {}) {
    for (const { job, task } of orders.splice(0)) home.dispatch({ type: 'delivered', job, task, ...end })
    made.runFor(MINUTE)
  }
  return { ...made, home, orders, answer }
}

test('a task ends, and a job that comes after it starts, only once it is delivered, which a restart orders again', () => {
  const { submit, runFor, home, orders, answer } = delivering()
  const job = submit(SECOND, DELIVERS)
  runFor(MINUTE)
  const later = submit(SECOND, { after: [job.id] })
  runFor(MINUTE)
  orders.length = 0
  home.crash()
  home.boot()
  runFor(60 * MINUTE)
  expect([job.state(), later.state(), orders.length]).toEqual(['running', 'pending', 1])
  answer({ notice: 'moved a file' })
  expect([job.state(), later.state(), job.runs().length]).toEqual(['succeeded', 'succeeded', 1])
  expect(job.history()).toContain('task 0: moved a file')
})

test('a delivery that fails fails its task, and a retry delivers again without running it', () => {
  const { submit, runFor, answer } = delivering()
  const job = submit(SECOND, DELIVERS)
  runFor(MINUTE)
  answer({ failure: 'the disk is full' })
  expect([job.state(), job.tasks()[0].reason]).toEqual(['failed', expect.stringMatching(/^delivery: the disk is full/)])
  job.retry()
  runFor(MINUTE)
  answer()
  expect([job.state(), job.tasks()[0].reason, job.runs().length]).toEqual(['succeeded', undefined, 1])
})

test('of a task that fails, only the last attempt is delivered', () => {
  const { submit, runFor, orders, answer } = delivering({ result: 'failed', reason: 'exit code 1', exitCode: 1 })
  const job = submit(SECOND, { ...DELIVERS, retries: 1 })
  runFor(10 * MINUTE)
  expect(orders).toMatchObject([{ result: 1 }])
  answer()
  expect(job.tasks()).toMatchObject([{ state: 'failed', reason: 'exit code 1' }])
})

test('a job that is cancelled during a delivery stays cancelled', () => {
  const { submit, runFor, answer } = delivering()
  const job = submit(SECOND, DELIVERS)
  runFor(MINUTE)
  job.cancel()
  runFor(MINUTE)
  answer()
  expect([job.state(), job.tasks()[0].delivery]).toEqual(['cancelled', undefined])
})

test('a job with mounts goes only to a site that knows them and can mount', () => {
  const earlier = { cpus: 4, capabilities: OWN_CAPABILITIES.filter((name) => name !== 'mounts') }
  const { submit, runFor } = federation([{ cpus: 4, cannotMount: true }, earlier, 1])
  const job = submit(MINUTE, { array: '1-3', mounts: { '/home/ann': '.' } })
  runFor(10 * MINUTE)
  expect(sitesOf(job)).toEqual(['site-3', 'site-3', 'site-3'])
})
