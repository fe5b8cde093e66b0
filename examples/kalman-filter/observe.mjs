// Stands in for the field work: counts, with errors, of a population whose rates the filter is not told.
import { advance, COUNT_ERROR, normals, save } from './model.mjs'

const SEASONS = 100
const BIRTH = 1.1
const DEATH = 0.7

const normal = normals(0)
const counts = []
for (let state = [0.4, -0.3, BIRTH, DEATH]; counts.length < SEASONS; ) {
  state = advance(state)
  counts.push(state.slice(0, 2).map((value) => value + COUNT_ERROR * normal()))
}
save('counts.json', counts)
