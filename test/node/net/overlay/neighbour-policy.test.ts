import { expect, test } from 'vitest'
import {
  chooseDials,
  chooseProviders,
  choosePruned,
  NEIGHBOURS,
  redialDelayMs,
} from '../../../../node/net/overlay/neighbour-policy.ts'
import { SiteId } from '../../../../protocols/ids.ts'

const ids = Array.from({ length: 100 }, (_, at) => SiteId.parse(`site-${at}`))

test('dials fill up to the target, longest due first, and always include the sites that are wanted', () => {
  const candidates = ids.map((id, at) => ({ id, dialAtMs: 100 - at, wanted: at === 0 || at === 70 }))
  expect(chooseDials(candidates, NEIGHBOURS.target - 2, 50)).toEqual(['site-70', 'site-99', 'site-98'])
  expect(chooseDials(candidates, NEIGHBOURS.target + 1, 50)).toEqual(['site-70'])
})

test('the one provider of a rare key is dialled before the many of a common one', () => {
  const [rare, linked, ...common] = ids
  const chosen = chooseProviders([common.slice(0, 20), [linked, rare]], (id) => id !== linked)
  expect(chosen[0]).toBe(rare)
  expect(chosen).not.toContain(linked)
})

test('redials never stop, and are never far apart', () => {
  for (const failures of [0, 1, 10, 10_000]) {
    expect(redialDelayMs(failures)).toBeGreaterThan(0)
    expect(redialDelayMs(failures)).toBeLessThanOrEqual(NEIGHBOURS.longestRedialMs)
  }
})

test('a fully connected federation prunes itself to a few links a site, and stays in one piece', () => {
  const links = new Map(ids.map((id) => [id, new Set(ids.filter((other) => other !== id))]))
  for (const [id, own] of links) {
    for (const other of choosePruned(id, [...own])) {
      own.delete(other)
      links.get(other)?.delete(id)
    }
  }
  expect(Math.max(...[...links.values()].map((own) => own.size))).toBe(NEIGHBOURS.ceiling)
  const reached = new Set(ids.slice(0, 1))
  for (const id of reached) for (const other of links.get(id) ?? []) reached.add(other)
  expect(reached.size).toBe(ids.length)
})
