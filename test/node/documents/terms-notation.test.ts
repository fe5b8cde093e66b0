import { afterEach, expect, test, vi } from 'vitest'
import { readDeadline, readUsd } from '../../../node/documents/terms-notation.ts'
import { parseDeadline } from '../../../protocols/units.ts'

afterEach(() => vi.unstubAllEnvs())

test.each([
  ['Europe/Berlin', '2027-03-01 18:00', '2027-03-01T18:00:00+01:00'],
  ['Europe/Berlin', '2027/07/01 9:05:30', '2027-07-01T09:05:30+02:00'],
  ['Europe/Berlin', '2027-10-31 02:30', '2027-10-31T02:30:00+02:00'],
  ['America/St_Johns', '2027-01-01 00:00', '2027-01-01T00:00:00-03:30'],
  ['Europe/Berlin', '2027-03-01 18:00 utc', '2027-03-01T18:00:00Z'],
  ['Europe/Berlin', '2027-03-01T18:00:00.000-0530', '2027-03-01T18:00:00-05:30'],
  ['Europe/Berlin', '2h30m', '2h30m'],
])('in %s, the deadline %s is sent as %s', (zone, typed, sent) => {
  vi.stubEnv('TZ', zone)
  expect(readDeadline(typed)).toBe(sent)
  expect(readDeadline(sent)).toBe(sent)
  expect(() => parseDeadline(sent)).not.toThrow()
})

test.each([
  ['2027-03-28 02:30', /clocks here skip/],
  ['2027-02-30 12:00Z', /no real date/],
  ['2027-13-01 12:00', /no real date/],
  ['2027-03-01 6:00 PM', /not a deadline/],
  ['01/03/2027', /not a deadline/],
])('the deadline %s is refused', (typed, message) => {
  vi.stubEnv('TZ', 'Europe/Berlin')
  expect(() => readDeadline(typed)).toThrow(message)
})

test('a budget gets its obvious reading, or none', () => {
  expect(['5.50', '$5.50', '5,50', '5.5 usd', '0.55E+01'].map(readUsd)).toEqual(Array(5).fill(5.5))
  expect(readUsd('1,000.25')).toBe(1000.25)
  for (const typed of ['1,000', '-5', '€5', '5k', '0x10', '$', 'Infinity']) expect(() => readUsd(typed)).toThrow(typed)
})
