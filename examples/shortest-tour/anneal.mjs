// Searches for a short round trip by simulated annealing, and writes the best that it met to tour.json.
// Usage: node anneal.mjs CITIES.csv SEED
import { readFileSync, writeFileSync } from 'node:fs'

const STEPS = 3_000_000
const HOT_KM = 600
const COLD_KM = 60
const EARTH_RADIUS_KM = 6371

const [file, seed] = process.argv.slice(2)
const radians = (degrees) => (Number(degrees) * Math.PI) / 180
const cities = readFileSync(file, 'utf8')
  .trim()
  .split('\n')
  .slice(1)
  .map((line) => line.split(','))
  .map(([name, latitude, longitude]) => ({ name, latitude: radians(latitude), longitude: radians(longitude) }))

function greatCircleKm(a, b) {
  const haversine = (angle) => Math.sin(angle / 2) ** 2
  const across = Math.cos(a.latitude) * Math.cos(b.latitude) * haversine(b.longitude - a.longitude)
  return 2 * EARTH_RADIUS_KM * Math.asin(Math.sqrt(haversine(b.latitude - a.latitude) + across))
}

// A xorshift generator: unlike Math.random it takes a seed, so a task gives the same answer at any site.
let state = Math.imul(Number(seed), 0x9e3779b1) || 1
function random() {
  state ^= state << 13
  state ^= state >>> 17
  state ^= state << 5
  return (state >>> 0) / 2 ** 32
}

const count = cities.length
const km = cities.map((a) => cities.map((b) => greatCircleKm(a, b)))
const tour = cities.map((_, at) => at)
let length = tour.reduce((sum, city) => sum + km[city][(city + 1) % count], 0)
let best = { length, tour: [...tour] }

const cooling = (COLD_KM / HOT_KM) ** (1 / STEPS)
for (let temperature = HOT_KM; temperature > COLD_KM; temperature *= cooling) {
  // Reversing the stretch from `first` to `last` changes only the two legs at its ends.
  const one = 1 + Math.floor(random() * (count - 1))
  const other = 1 + Math.floor(random() * (count - 1))
  const first = Math.min(one, other)
  const last = Math.max(one, other)
  const before = tour[first - 1]
  const after = tour[(last + 1) % count]
  const change = km[before][tour[last]] + km[tour[first]][after] - km[before][tour[first]] - km[tour[last]][after]
  if (change > 0 && random() > Math.exp(-change / temperature)) continue
  tour.splice(first, 0, ...tour.splice(first, last - first + 1).reverse())
  length += change
  if (length < best.length) best = { length, tour: [...tour] }
}

const result = { km: Math.round(best.length), cities: best.tour.map((city) => cities[city].name) }
writeFileSync('tour.json', `${JSON.stringify(result)}\n`)
console.log(`seed ${seed}: ${result.km} km`)
