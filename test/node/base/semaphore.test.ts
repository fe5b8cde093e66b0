import { setImmediate as nextTurn } from 'node:timers/promises'
import { expect, test, vi } from 'vitest'
import { Semaphore } from '../../../node/base/semaphore.ts'

test('a waiter that gives up is told at once, and costs no place', async () => {
  const semaphore = new Semaphore(1)
  await semaphore.acquire()
  const stop = new AbortController()
  const work = vi.fn()
  const waiting = semaphore.hold(stop.signal, work)
  stop.abort(new Error('no longer wanted'))
  await expect(waiting).rejects.toThrow('no longer wanted')
  semaphore.release()
  await nextTurn()
  expect([semaphore.tryAcquire(), semaphore.tryAcquire()]).toEqual([expect.anything(), undefined])
  expect(work).not.toHaveBeenCalled()
})
