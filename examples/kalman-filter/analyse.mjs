// Moves the members towards this season's counts, one count at a time (the square-root form of the filter).
import { readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { COUNT_ERROR, load, save } from './model.mjs'

/** A small ensemble is too sure of itself, so its spread is widened a little in each round. */
const INFLATION = 1.1

const round = Number(process.argv[2])
const members = readdirSync('forecast').sort((a, b) => a - b)
let states = members.map((member) => load(`forecast/${member}/state.json`))

const mean = (at) => states.reduce((sum, state) => sum + state[at], 0) / states.length
function covariance(a, b) {
  const [meanA, meanB] = [mean(a), mean(b)]
  return states.reduce((sum, state) => sum + (state[a] - meanA) * (state[b] - meanB), 0) / (states.length - 1)
}

states = states.map((state) => state.map((value, at) => mean(at) + INFLATION * (value - mean(at))))
for (const [seen, count] of load('observe/0/counts.json')[round - 1].entries()) {
  const total = covariance(seen, seen) + COUNT_ERROR ** 2
  const damping = 1 / (1 + COUNT_ERROR / Math.sqrt(total))
  states = states.map((state) => {
    const pull = count - mean(seen) - damping * (state[seen] - mean(seen))
    return state.map((value, at) => value + (covariance(at, seen) / total) * pull)
  })
}

for (const [at, member] of members.entries()) save(`member-${member}.json`, states[at])
const before = round === 1 ? 'round,birth,birthSpread,death,deathSpread\n' : readFileSync('analyse/0/estimate.csv')
const rates = [2, 3].flatMap((at) => [mean(at), Math.sqrt(covariance(at, at))])
writeFileSync('estimate.csv', `${before}${round},${rates.map((value) => value.toFixed(6))}\n`)
