import fc from 'fast-check'
import { encode } from 'it-length-prefixed'
import { pino } from 'pino'
import { expect, onTestFinished, test, vi } from 'vitest'
import { FrameLimitError } from '../../../../node/base/frames.ts'
import { Inbox } from '../../../../node/net/overlay/inbox.ts'
import { RateLimits } from '../../../../node/net/overlay/rate-limits.ts'
import { LIMITS } from '../../../../protocols/limits.ts'
import { PeerMessage } from '../../../../protocols/peer.ts'
import { PEER_LIMITS } from '../../../../protocols/peer-limits.ts'
import { peerMessages } from '../../../support/peer-messages.ts'
import { addressOf, rawLink } from './raw-peer.ts'
import { federation, numbered } from './sites.ts'

async function read(frame) {
  const got = { messages: [], failures: [] }
  const inbox = new Inbox({
    rateLimits: new RateLimits(),
    log: pino({ enabled: false }),
    onMessages: (messages) => got.messages.push(...messages),
    onRoster: async () => {},
    onFailure: (error) => got.failures.push(error),
  })
  inbox.add(Buffer.from(frame))
  await inbox.drained
  return got
}

/** Puts `value` in place of one of the message's parts, however deep. */
function spoil(message, choices, value) {
  const [choice, ...deeper] = choices
  const keys = typeof message === 'object' && message !== null ? Object.keys(message) : []
  if (choice === undefined || keys.length === 0) return value
  const key = keys[choice % keys.length]
  return Object.assign(structuredClone(message), { [key]: spoil(message[key], deeper, value) })
}

test('whatever is done to a frame, only valid messages come out of it, and the good ones beside it all do', async () => {
  const spoilt = fc.tuple(peerMessages, fc.array(fc.nat(), { maxLength: 5 }), fc.jsonValue({ maxDepth: 2 }))
  await fc.assert(
    fc.asyncProperty(spoilt, fc.nat(), fc.nat(255), async ([message, choices, value], at, byte) => {
      const frame = Buffer.from(JSON.stringify([numbered(1), spoil(message, choices, value), numbered(2)]))
      const whole = await read(frame)
      expect([whole.messages[0], whole.messages.at(-1)]).toEqual([numbered(1), numbered(2)])
      frame[at % frame.length] = byte
      for (const { messages, failures } of [
        whole,
        await read(frame),
        await read(frame.subarray(0, at % frame.length)),
      ]) {
        expect(failures).toEqual([])
        for (const delivered of messages) expect(PeerMessage.parse(delivered)).toEqual(delivered)
      }
    }),
    { seed: 3, numRuns: 300 },
  )
})

const shape = { cpus: 1, memoryMiB: 0, gpus: 0 }
const file = { path: 'a', sha256: 'a'.repeat(64), sizeBytes: 1 }
const key = { job: 'x', placement: 1, task: 0 }
const assign = (template, rest) => ({
  ...{ type: 'assign', placement: 1, floor: 1, job: 'x', user: 'u', shape, sites: {} },
  template: { script: 'true', env: {}, inputs: [], ...template },
  tasks: [{ task: 0, index: 0, attempt: 1 }],
  ...rest,
})
const ended = (outputs) => ({
  type: 'report',
  seen: 1,
  attempts: [{ ...key, phase: 'ended', outcome: { result: 'succeeded', outputs } }],
})
const fields = (count) => Object.fromEntries(Array.from({ length: count }, (_, at) => [`v${at}`, '']))

test.each([
  ['attempts', LIMITS.attemptsPerMessage, (n) => ({ type: 'cancel', attempts: Array(n).fill(key) })],
  ['arguments', LIMITS.commandArguments, (n) => assign({ command: Array(n).fill('a') })],
  ['argument length', LIMITS.argumentLength, (n) => assign({ command: ['a'.repeat(n)] })],
  ['script length', LIMITS.scriptLength, (n) => assign({ script: 'a'.repeat(n) })],
  ['variables', LIMITS.fieldsPerObject, (n) => assign({ env: fields(n) })],
  ['labels', 2 * LIMITS.labels, (n) => assign({}, { shape: { ...shape, labels: fields(n) } })],
  ['inputs', LIMITS.entriesPerTree, (n) => assign({ inputs: Array(n).fill(file) })],
  ['outputs', LIMITS.outputFilesPerTask, (n) => ended(Array(n).fill(file))],
  ['path length', LIMITS.pathLength, (n) => ended([{ ...file, path: 'a'.repeat(n) }])],
  ['placement number', PEER_LIMITS.placementNumber, (seen) => ({ type: 'report', seen, attempts: [] })],
  [
    'tasks offered',
    LIMITS.attemptsPerMessage,
    (count) => ({ type: 'accept', round: 1, seen: 0, offer: { waves: [{ count, startMs: 0 }], slots: 1, slack: 0 } }),
  ],
])('%s: a message at the limit passes, and one past it does not', async (_, limit, message) => {
  const passed = async (size) => (await read(JSON.stringify([message(size)]))).messages.length
  expect([await passed(limit), await passed(limit + 1)]).toEqual([1, 0])
})

test.each(['/etc/passwd', '../a', 'a/../../b', 'a//b', '.', '', 'a\0'])(
  'the path %j is refused both ways',
  async (path) => {
    const frame = [ended([{ ...file, path }]), assign({ inputs: [{ ...file, path }] })]
    expect((await read(JSON.stringify(frame))).messages).toEqual([])
  },
)

test.each([
  ['deep', () => '['.repeat(LIMITS.requestDepth + 1)],
  ['wide', () => `[[${'0,'.repeat(LIMITS.requestValues)}0]]`],
])('a frame that is too %s is not parsed', async (_, frame) => {
  const parse = vi.spyOn(JSON, 'parse')
  onTestFinished(() => parse.mockRestore())
  const text = frame()
  expect((await read(text)).failures).toEqual([expect.any(FrameLimitError)])
  expect(parse.mock.calls.some(([json]) => json === text)).toBe(false)
})

test('a member that sends nonsense or floods is cut off, and the others are served all the while', async () => {
  const [site, honest] = await federation('honest')
  const attacks = {
    garbage: ['too many invalid', Array(2 * PEER_LIMITS.invalidMessages.burst).fill('nonsense')],
    flood: ['too many messages', [JSON.stringify(Array(2 * PEER_LIMITS.messages.burst).fill({ type: 'x' }))]],
  }
  for (const [name, [offence, frames]] of Object.entries(attacks)) {
    const { id, peer, stream } = await rawLink(site, name)
    for (const frame of frames) stream.send(encode.single(Buffer.from(frame)))
    honest.overlay.send(site.id, [numbered(1)])
    await expect.poll(() => site.events).toContain(`down ${id}`)
    expect(site.overlay.warnings()).toContainEqual(expect.stringMatching(`${name} is cut off.*${offence}`))
    await expect(peer.dial(addressOf(site), { force: true })).rejects.toThrow(/takes no connection/)
  }
  await expect.poll(() => site.received).toEqual([numbered(1), numbered(1)])
  expect(site.events).not.toContain(`down ${honest.id}`)
})

test('a cut-off ends, and the next is twice as long', () => {
  vi.useFakeTimers({ toFake: ['performance'] })
  onTestFinished(() => void vi.useRealTimers())
  const rateLimits = new RateLimits()
  const lengthsMs = Array.from({ length: 8 }, () => {
    const forMs = rateLimits.cutOff('misbehaved')
    expect(rateLimits.offence).toBe('misbehaved')
    vi.advanceTimersByTime(forMs)
    expect(rateLimits.offence).toBeUndefined()
    return forMs
  })
  expect(lengthsMs.map((ms) => ms / 60_000)).toEqual([1, 2, 4, 8, 16, 32, 60, 60])
})
