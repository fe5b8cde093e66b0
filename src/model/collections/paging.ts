/** Splits a list into messages that respect the protocol's limits. */
import { LIMITS } from '../../../protocols/limits.ts'

const PAGE_BYTES = LIMITS.frameBytes / 16

/** An item heavier than a page gets one to itself. */
export function* pages<T>(items: Iterable<T>, bytesOf: (item: T) => number = () => 0): Generator<T[]> {
  let page: T[] = []
  let bytes = 0
  for (const item of items) {
    const itemBytes = bytesOf(item)
    if (page.length === LIMITS.attemptsPerMessage || (page.length > 0 && bytes + itemBytes > PAGE_BYTES)) {
      yield page
      page = []
      bytes = 0
    }
    page.push(item)
    bytes += itemBytes
  }
  if (page.length > 0) yield page
}

/** About how much room a list of files takes in a message. */
export function listingBytes(files: { path: string; link?: string }[] = []): number {
  return files.reduce((sum, file) => sum + file.path.length + (file.link?.length ?? 0) + 192, 0)
}
