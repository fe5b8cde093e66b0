import { expect, onTestFinished, test, vi } from 'vitest'
import { federation } from './sites.ts'

test("both sites forget a link's speed after a day, and learn it again from the next transfer", async () => {
  const [fetching, serving] = await federation('serving')
  const speeds = () => [
    fetching.overlay.gauges.measuresOf(serving.id).bytesPerMsFrom,
    serving.overlay.gauges.measuresOf(fetching.id).bytesPerMsTo,
  ]
  fetching.overlay.gauges.noteSpeedFrom(serving.id, 50)
  await expect.poll(speeds).toEqual([50, 50])

  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 25 * 3_600_000, shouldAdvanceTime: true })
  onTestFinished(() => void vi.useRealTimers())
  await expect.poll(speeds).toEqual([undefined, undefined])
  fetching.overlay.gauges.noteSpeedFrom(serving.id, 51)
  await expect.poll(speeds).toEqual([51, 51])
})
