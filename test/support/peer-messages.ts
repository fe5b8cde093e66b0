/** Peer messages of the right form, with small numbers that meet real jobs and placements, and extreme ones. */
import fc from 'fast-check'
import { PEER_LIMITS } from '../../protocols/peer-limits.ts'

const { constant, constantFrom: oneOf, record } = fc
const mostly = (usual, ...extremes) =>
  fc.oneof({ arbitrary: usual, weight: 6 }, { arbitrary: oneOf(...extremes), weight: 1 })
const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 })
const list = (item, minLength = 0) => fc.array(item, { minLength, maxLength: 6 })

const count = mostly(fc.nat(6), 49, 1_000, 2 ** 31, Number.MAX_SAFE_INTEGER)
const positive = mostly(fc.integer({ min: 1, max: 3 }), 1_000, 2 ** 31, Number.MAX_SAFE_INTEGER)
const placement = mostly(fc.integer({ min: 1, max: 5 }), 1_000, PEER_LIMITS.placementNumber - 1_000_000)
const seen = fc.oneof(constant(0), placement)
const ms = mostly(oneOf(0, 1, 1_000, 30_000), Number.MIN_VALUE, 0.5, 1e15, Number.MAX_VALUE)
const word = oneOf('site-1', 'site-2', 'site-3', '', '__proto__', 'constructor')
const site = oneOf('id-1', 'id-2', 'id-3', 'nobody')
const job = oneOf('job-1', 'job-2', 'job-3', 'job-3', 'job-3', 'constructor')
const file = record({
  path: oneOf('a', 'a/b', '__proto__'),
  sha256: oneOf('a'.repeat(64), 'b'.repeat(64)),
  sizeBytes: count,
})
const rare = (arbitrary) => fc.oneof({ arbitrary: constant(undefined), weight: 5 }, { arbitrary, weight: 1 })

const shape = record({
  cpus: positive,
  memoryMiB: count,
  gpus: mostly(constant(0), 1, 2 ** 31),
  diskMiB: rare(count),
  nodes: rare(positive),
  labels: rare(fc.dictionary(word, word, { maxKeys: 2 })),
  limitMs: maybe(ms),
  expectedMs: maybe(ms),
  inputBytes: maybe(count),
  submitter: maybe(count),
  project: rare(count),
  tenancy: rare(count),
  renter: rare(count),
  rentedOnly: rare(fc.boolean()),
})
const question = { round: count, oldestRound: count, shape, count: positive, asked: positive }
const refusal = { reason: oneOf('cannot-fit', 'too-busy'), detail: word }
const key = { job, placement, task: count }
const outcome = record({
  result: oneOf('succeeded', 'failed', 'fault', 'cancelled', 'released'),
  reason: maybe(word),
  exitCode: maybe(count),
  ranMs: maybe(oneOf(0, Number.MIN_VALUE, 1_000, PEER_LIMITS.milliseconds)),
  outputs: rare(list(file)),
})
const attempt = fc.oneof(
  record({ ...key, phase: oneOf('queued', 'running') }),
  record({ ...key, phase: constant('ended'), outcome, referral: maybe(record({ site, round: count, startMs: ms })) }),
  record({ ...key, phase: constant('gone'), refusal: maybe(record(refusal)) }),
)
const offer = record({
  waves: list(record({ count: mostly(fc.integer({ min: 1, max: 9 }), 150), startMs: ms }), 1),
  slots: positive,
  slack: count,
})
const task = record({
  task: count,
  index: count,
  attempt: positive,
  parameters: maybe(constant({ a: '{a}', constructor: '' })),
  inputs: rare(list(file)),
  allowedMs: rare(ms),
})
const template = record({
  command: constant(['sleep', '20000', '{a}{constructor}']),
  env: constant({}),
  inputs: mostly(constant([]), [{ path: 'a', sha256: 'a'.repeat(64), sizeBytes: 1 }]),
  workdir: rare(constant('/')),
  patient: maybe(fc.boolean()),
})

const of = (type, fields) => record({ type: constant(type), ...fields })
const accept = of('accept', { round: count, offer, seen })
const report = of('report', { seen, attempts: list(attempt) })

export const peerMessages = fc.oneof(
  of('request', question),
  of('inform', { ...question, waitMs: ms, home: word, topic: maybe(count) }),
  of('vacancy', { topics: list(count) }),
  accept,
  accept,
  of('decline', { round: count, ...refusal }),
  of('assign', {
    placement,
    floor: mostly(constant(1), 3, 1_000),
    job,
    user: word,
    shape,
    template,
    tasks: list(task, 1),
    sites: record({ only: rare(list(word)), except: rare(list(word)) }),
    offer: maybe(record({ asker: site, round: count })),
    startWithinMs: maybe(ms),
  }),
  report,
  report,
  of('check', { floor: placement, acknowledged: seen, attempts: list(record(key)) }),
  of('cancel', { attempts: list(record(key)) }),
  of('settle', { attempts: list(record(key)) }),
  of('objective', { job, objective: maybe(count), keepQueued: count }),
)
