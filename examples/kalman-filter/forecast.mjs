// Runs one member of the ensemble for a season: from a poor guess in the first round, and then from the last analysis.
import { advance, load, normals, save } from './model.mjs'

const [member, round] = process.argv.slice(2).map(Number)
const normal = normals(member)
const guess = () => [0, 0, 0.7, 1.1].map((value) => value + 0.3 * normal())

save('state.json', advance(round === 1 ? guess() : load(`analyse/0/member-${member}.json`)))
