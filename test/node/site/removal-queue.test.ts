import { expect, onTestFinished, test, vi } from 'vitest'
import { RemovalQueue } from '../../../node/site/removal-queue.ts'

/** Each removal takes a millisecond. */
function slowQueue() {
  const removed: string[] = []
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => removed.length)
  onTestFinished(() => clock.mockRestore())
  return { removed, queue: new RemovalQueue((sha256) => removed.push(sha256)) }
}
const many = Array.from({ length: 100 }, (_, n) => `${n}`)

test('a few files go at once, and many go over several turns', async () => {
  const { removed, queue } = slowQueue()
  queue.add(['a', 'b'])
  expect([removed, queue.emptied]).toEqual([['a', 'b'], undefined])
  queue.add(many)
  expect(removed.length).toBeLessThan(50)
  await queue.emptied
  expect(removed).toEqual(['a', 'b', ...many])
})

test('all go at once when the room is needed', async () => {
  const { removed, queue } = slowQueue()
  queue.add(many)
  const { emptied } = queue
  queue.flush()
  expect(removed).toEqual(many)
  await emptied
})
