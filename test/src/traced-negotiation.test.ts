import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { formatDuration } from '../../protocols/units.ts'
import { at, federation, HOUR, MINUTE, SECOND } from '../support/federation.ts'

const duration = (ms) => formatDuration(ms / 1000)
const DETAILS = {
  request: ({ count, shape }) => `${count} × ${shape.cpus} CPU`,
  inform: ({ waitMs }) => `waits ${duration(waitMs)}`,
  accept: ({ offer }) => `starts in ${duration(offer.waves[0].startMs)}`,
  assign: ({ placement }) => `placement ${placement}`,
  report: ({ attempts: [{ phase, outcome }] }) => (outcome ? `ended: ${outcome.reason ?? outcome.result}` : phase),
}

test('the negotiation in docs/protocol.md is what the core does', () => {
  const net = federation([1, 1, 1])
  const occupy = (site, hours) =>
    net.submit(hours * HOUR, { ...at(site.member.name), resources: { time: `${hours}h` } }, site)
  const [, , early] = [10, 5, 20].map((hours, position) => occupy(net.sites[position], hours))
  net.runFor(0)
  net.submit(SECOND)
  net.runFor(MINUTE)
  early.cancel()
  net.runFor(MINUTE)

  const trace = net.messages.map(({ atMs, from, to, message }) => {
    const sent = `${((atMs - net.messages[0].atMs) / 1000).toFixed(2).padStart(5)} s  ${from} → ${to}`
    return `${sent}  ${message.type.padEnd(8)} ${DETAILS[message.type]?.(message) ?? ''}`.trimEnd()
  })
  expect(/```text\n(.*?)\n```/s.exec(readFileSync('docs/protocol.md', 'utf8'))?.[1]).toBe(trace.join('\n'))
})
