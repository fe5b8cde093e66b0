import { streamPair } from '@libp2p/utils'
import { expect, test } from 'vitest'
import { z } from 'zod'
import { Channel } from '../../../../node/runners/remote/channel.ts'
import { LIMITS } from '../../../../protocols/limits.ts'

async function sendAndRead(message: unknown, maxBytes: number = LIMITS.frameBytes): Promise<unknown> {
  const [near, far] = await streamPair()
  new Channel(near, z.unknown(), maxBytes).send(message)
  return new Channel(far, z.unknown(), maxBytes).first()
}

function nested(depth: number): unknown {
  return JSON.parse('['.repeat(depth) + ']'.repeat(depth))
}

test('a message may nest as deeply as a request, and no deeper', async () => {
  expect(await sendAndRead(nested(LIMITS.requestDepth))).toEqual(nested(LIMITS.requestDepth))
  await expect(sendAndRead(nested(LIMITS.requestDepth + 1))).rejects.toThrow('nested too deeply')
})

test("a message's size is limited by its reader alone", async () => {
  expect(await sendAndRead('x'.repeat(5 * 2 ** 20))).toHaveLength(5 * 2 ** 20)
  await expect(sendAndRead('x'.repeat(100), 100)).rejects.toThrow('too large')
})
