import { afterEach, expect, onTestFinished, test, vi } from 'vitest'
import { QueuePoller } from '../../../../node/runners/batch/queue-poller.ts'

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms))
vi.mock('node:timers/promises', () => ({ setTimeout: (ms) => sleep(ms) }))
afterEach(() => vi.useRealTimers())

/** The seconds at which the queue is listed in a minute, in which something happens after 21 s. */
async function listings(everySeconds, answerMs = 0, isNeeded = true) {
  vi.useFakeTimers()
  const life = new AbortController()
  onTestFinished(() => life.abort())
  const poller = new QueuePoller(everySeconds, life.signal)
  const startMs = Date.now()
  const seconds = []
  void poller.poll(
    {
      async list() {
        seconds.push((Date.now() - startMs) / 1000)
        if (answerMs > 0) await sleep(answerMs)
        return []
      },
    },
    () => isNeeded,
  )
  await vi.advanceTimersByTimeAsync(21_000)
  poller.noteActivity()
  poller.next().catch(() => {})
  await vi.advanceTimersByTimeAsync(39_000)
  return seconds
}

test('a queue is listed often while something happens, and ever less often after', async () => {
  expect(await listings(undefined)).toEqual([0, 10, 20, 22, 24, 26, 28, 32, 36, 42, 50, 60])
})

test('a slow controller is not hurried', async () => {
  expect(await listings(undefined, 1_000)).toEqual([0, 11, 22, 33, 44, 55])
})

test("a site's own interval stands", async () => {
  expect(await listings(15)).toEqual([0, 15, 30, 45, 60])
})

test('a queue that nobody needs is listed at the start, and then only when somebody asks', async () => {
  expect(await listings(undefined, 0, false)).toEqual([0, 21])
})
