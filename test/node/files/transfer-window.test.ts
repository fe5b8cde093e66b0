/** The window against a modelled link, in virtual time. */
import { setMaxListeners } from 'node:events'
import { expect, onTestFinished, test, vi } from 'vitest'
import { TransferWindow } from '../../../node/files/transfer-window.ts'
import { Agenda } from '../../../src/model/collections/agenda.ts'

const never = new AbortController().signal
setMaxListeners(0, never)
const MBIT = 125

interface Link {
  roundTripMs: number
  bytesPerMs: number
}

/** Several sites fetch without end through one link. Returns what they got of it, and the waits, from `fromMs` on. */
async function run(link: Link, { sites = 1, fromMs, untilMs, change = (_nowMs: number) => {} }) {
  const agenda = new Agenda()
  let nowMs = 0
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => nowMs)
  onTestFinished(() => clock.mockRestore())
  const seen = { bytes: 0, longestWaitMs: 0, speed: 0 }
  let freeAtMs = 0
  async function fetchForEver(): Promise<void> {
    const window = new TransferWindow((speed) => (seen.speed = speed))
    window.noteRoundTrip(link.roundTripMs)
    for (const share = { servedBytes: 0, isSmall: false }; ; ) {
      const bytes = window.chunkBytes
      const release = await window.acquire(share, bytes, never)
      const asked = window.noteAsked()
      const waitMs = Math.max(0, freeAtMs - nowMs)
      freeAtMs = nowMs + waitMs + bytes / link.bytesPerMs
      if (nowMs >= fromMs) seen.longestWaitMs = Math.max(seen.longestWaitMs, freeAtMs - nowMs)
      agenda.at(freeAtMs + link.roundTripMs, () => {
        if (nowMs >= fromMs) seen.bytes += bytes
        window.noteReply(asked, bytes)
        release()
      })
    }
  }
  for (let site = 0; site < sites; site++) void fetchForEver()
  while (nowMs < untilMs) {
    await new Promise(setImmediate)
    nowMs = agenda.nextMs
    change(nowMs)
    agenda.runNext()
  }
  return { ...seen, used: seen.bytes / (nowMs - fromMs) / link.bytesPerMs }
}

test.for([
  [1, 1],
  [1, 100],
  [1, 1_000],
  [100, 2],
  [100, 20],
  [100, 1_000],
  [300, 500],
  [1_100, 20],
  [3_000, 5],
])('%i ms and %i Mbit/s are soon filled and measured, and little waits there', async ([roundTripMs, mbit]) => {
  const link = { roundTripMs, bytesPerMs: mbit * MBIT }
  // The first window takes its time on a thin link.
  const fromMs = 5 * roundTripMs + 1e6 / link.bytesPerMs + 200
  const { used, longestWaitMs, speed } = await run(link, { fromMs, untilMs: 4 * fromMs })
  expect(used).toBeGreaterThan(0.95)
  expect(longestWaitMs).toBeLessThan(0.6 * roundTripMs + 200 + 80_000 / link.bytesPerMs)
  expect(speed / link.bytesPerMs).toSatisfy((share) => share > 0.85 && share < 1.15)
})

test('a long and fast link is full after three round trips', async () => {
  const { used } = await run({ roundTripMs: 100, bytesPerMs: 1_000 * MBIT }, { fromMs: 330, untilMs: 1_000 })
  expect(used).toBeGreaterThan(0.95)
})

test('sites that share an uplink do not each add a queue of their own', async () => {
  const link = { roundTripMs: 100, bytesPerMs: 20 * MBIT }
  const { used, longestWaitMs } = await run(link, { sites: 6, fromMs: 5_000, untilMs: 60_000 })
  expect(used).toBeGreaterThan(0.95)
  expect(longestWaitMs).toBeLessThan(400)
})

test.for([
  ['a tenth as fast', { bytesPerMs: 2 * MBIT }, 10_000, 500],
  ['ten times as fast', { bytesPerMs: 200 * MBIT }, 2_000, 300],
  ['ten times as long', { roundTripMs: 1_100 }, 25_000, 800],
] as const)('the window follows a link that becomes %s', async ([, changed, withinMs, mostWaitMs]) => {
  const link = { roundTripMs: 100, bytesPerMs: 20 * MBIT }
  const change = (nowMs: number) => void (nowMs > 3_000 && Object.assign(link, changed))
  const fromMs = 3_000 + withinMs
  const { used, longestWaitMs } = await run(link, { change, fromMs, untilMs: 2 * fromMs })
  expect(used).toBeGreaterThan(0.9)
  expect(longestWaitMs).toBeLessThan(mostWaitMs)
})

test('a request that is given up leaves its room to the next', async () => {
  const window = new TransferWindow(() => {})
  const share = { servedBytes: 0, isSmall: false }
  const release = await window.acquire(share, window.bytes, never)
  const leaving = new AbortController()
  const [left, next] = [window.acquire(share, window.bytes, leaving.signal), window.acquire(share, 1, never)]
  leaving.abort(new Error('cancelled'))
  await expect(left).rejects.toThrow('cancelled')
  release()
  await expect(next).resolves.toBeTypeOf('function')
})
