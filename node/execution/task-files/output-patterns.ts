/** Which paths a task's `outputs` patterns take, and which patterns took none. */

import { posix } from 'node:path'
import picomatch from 'picomatch'
import { foldersAbove } from '../../../protocols/tree.ts'
import { orElse } from '../../base/errors.ts'
import { globMatcher } from '../../base/glob-matcher.ts'

export class OutputPatterns {
  readonly #matchers: { pattern: string; matches: (path: string) => boolean }[]
  readonly #unused: Set<string>

  constructor(patterns: string[]) {
    this.#matchers = patterns.map((pattern) => ({ pattern, matches: compile(pattern) }))
    this.#unused = new Set(patterns)
  }

  /** As `covers`, and counts the patterns as used. */
  takes(path: string): boolean {
    const takers = this.#takers(path)
    for (const pattern of takers) this.#unused.delete(pattern)
    return takers.length > 0
  }

  /** Whether a pattern names this path, or a folder above it. */
  covers(path: string): boolean {
    return this.#takers(path).length > 0
  }

  /** False only for a folder in which no pattern can name anything. */
  mayLieIn(folder: string): boolean {
    const depth = folder.split('/').length
    return (
      this.covers(folder) ||
      this.#matchers.some(({ pattern }) => {
        const plain = posix.normalize(pattern)
        const { base } = picomatch.scan(plain, { unescape: true })
        const isOnTheWay = [base, plain].some((path) => `${path}/`.startsWith(`${folder}/`))
        const isBelow = base === '' || folder.startsWith(`${base}/`)
        return isOnTheWay || (isBelow && (plain.includes('**') || plain.split('/').length > depth))
      })
    )
  }

  unused(): string[] {
    return [...this.#unused]
  }

  #takers(path: string): string[] {
    const lineage = ['.', ...foldersAbove(path), path]
    return this.#matchers.filter(({ matches }) => lineage.some(matches)).map(({ pattern }) => pattern)
  }
}

function compile(pattern: string): (path: string) => boolean {
  const plain = posix.normalize(pattern).replace(/\/$/, '')
  const glob = orElse(undefined, () => globMatcher([plain], { dot: true, nonegate: true, flags: 's' }))
  return (path) => path === plain || (path !== '.' && !!glob?.(path))
}
