// Hares and lynxes. A state is [log of hares, log of lynxes, the hares' birth rate, the lynxes' death rate].
import { readFileSync, writeFileSync } from 'node:fs'

/** The standard deviation of a count's logarithm. */
export const COUNT_ERROR = 0.03

const SEASON = 0.5
const STEPS = 2_000

/** One season later, by the leapfrog method. */
export function advance([hares, lynxes, birth, death]) {
  const dt = SEASON / STEPS
  for (let step = 0; step < STEPS; step++) {
    hares += (dt / 2) * (birth - Math.exp(lynxes))
    lynxes += dt * (Math.exp(hares) - death)
    hares += (dt / 2) * (birth - Math.exp(lynxes))
  }
  return [hares, lynxes, birth, death]
}

/** Normal deviates that depend on the seed alone, so that a task gives the same result wherever it runs. */
export function normals(seed) {
  let state = Math.imul(seed, 0x9e3779b9)
  const uniform = () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0
    return ((Math.imul(state ^ (state >>> 15), 0x2c1b3c6d) >>> 0) + 0.5) / 2 ** 32
  }
  return () => Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform())
}

export const load = (path) => JSON.parse(readFileSync(path, 'utf8'))
export const save = (path, value) => writeFileSync(path, `${JSON.stringify(value)}\n`)
