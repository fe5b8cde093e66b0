/** The core's only source of chance. The same seed gives the same run. */
import { uniformFloat64 } from 'pure-rand/distribution/uniformFloat64'
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus'

export class Random {
  readonly #generator: ReturnType<typeof xoroshiro128plus>

  constructor(seed: number) {
    this.#generator = xoroshiro128plus(seed)
    // Nearby seeds start out alike.
    this.#generator.jump()
  }

  /** From 0 up to, but not including, 1. */
  fraction(): number {
    return uniformFloat64(this.#generator)
  }

  below(bound: number): number {
    return Math.floor(this.fraction() * bound)
  }

  /** Up to `count` distinct items, in random order. */
  sample<T>(items: readonly T[], count: number): T[] {
    const left = [...items]
    const chosen: T[] = []
    while (chosen.length < count && left.length > 0) chosen.push(...left.splice(this.below(left.length), 1))
    return chosen
  }

  /** One item, with a chance proportional to its weight. */
  draw<T>(items: readonly T[], weightOf: (item: T) => number): T | undefined {
    let point = this.fraction() * items.reduce((sum, item) => sum + weightOf(item), 0)
    for (const item of items) {
      point -= weightOf(item)
      if (point < 0) return item
    }
    return items.at(-1)
  }
}
