/** Which paths a task's `outputs` patterns take, and which patterns took none. */
import { posix } from 'node:path'
import picomatch from 'picomatch'

export class OutputPatterns {
  readonly #matchers: { pattern: string; matches: (path: string) => boolean }[]
  readonly #unused: Set<string>

  constructor(patterns: string[]) {
    this.#matchers = patterns.map((pattern) => ({ pattern, matches: compile(pattern) }))
    this.#unused = new Set(patterns)
  }

  /** Whether a pattern names this file, or a folder above it. */
  takes(file: string): boolean {
    const lineage = ['.', ...file.split('/').map((_, at, parts) => parts.slice(0, at + 1).join('/'))]
    const takers = this.#matchers.filter(({ matches }) => lineage.some(matches))
    for (const { pattern } of takers) this.#unused.delete(pattern)
    return takers.length > 0
  }

  unused(): string[] {
    return [...this.#unused]
  }
}

function compile(pattern: string): (path: string) => boolean {
  const plain = posix.normalize(pattern).replace(/\/$/, '')
  const isLiterally = (path: string): boolean => path === plain
  try {
    const glob = picomatch(plain, { dot: true, nonegate: true, flags: 's' })
    return (path) => isLiterally(path) || (path !== '.' && glob(path))
  } catch {
    return isLiterally
  }
}
