import { expect, test } from 'vitest'
import { Agenda } from '../../src/model/collections/agenda.ts'

test('entries run by their time, then in the order made, however many were cancelled among them', () => {
  const agenda = new Agenda()
  const kept = []
  const ran = []
  for (let made = 0; made < 10_000; made++) {
    const atMs = (made * 37) % 100
    const timer = agenda.at(atMs, () => ran.push(made))
    if (made % 7 === 0) kept.push({ atMs, made })
    else timer.cancel()
  }
  while (agenda.nextMs < Infinity) agenda.runNext()
  expect(ran).toEqual(kept.sort((a, b) => a.atMs - b.atMs).map(({ made }) => made))
})
