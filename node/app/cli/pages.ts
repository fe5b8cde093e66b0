/** Paged results, read to their end. Lists are printed page by page, so that millions of tasks need little memory. */
import { once } from 'node:events'
import { LIMITS } from '../../../protocols/limits.ts'
import { type Cell, note, print, table } from './output.ts'

export async function* pagesOf<Page extends { nextCursor: string | null }>(
  ask: (page: { limit: number; cursor?: string }) => Promise<Page>,
): AsyncGenerator<Page> {
  let cursor: string | undefined
  do {
    const page = await ask({ limit: LIMITS.tasksPerPage, cursor })
    yield page
    cursor = page.nextCursor ?? undefined
  } while (cursor !== undefined)
}

type Pages<Key extends string, Item> = AsyncIterable<Record<Key, Item[]>>

/** One JSON value, shaped like a single page that holds everything. */
export async function printPagesAsJson<Key extends string>(key: Key, pages: Pages<Key, unknown>): Promise<void> {
  const opening = `{"${key}":[`
  let opened = false
  for await (const page of pages) {
    if (page[key].length === 0) continue
    process.stdout.write((opened ? ',' : opening) + JSON.stringify(page[key]).slice(1, -1))
    opened = true
    await drained()
  }
  process.stdout.write(`${opened ? '' : opening}],"nextCursor":null}\n`)
}

export async function printPagesAsTable<Key extends string, Item>(
  key: Key,
  pages: Pages<Key, Item>,
  header: string[],
  rowOf: (item: Item) => Cell[],
): Promise<void> {
  let opened = false
  for await (const page of pages) {
    if (page[key].length === 0) continue
    const text = table([header, ...page[key].map(rowOf)])
    print(opened ? text.slice(text.indexOf('\n') + 1) : text)
    opened = true
    await drained()
  }
  if (!opened) note(`no ${key}`)
}

export async function drained(): Promise<void> {
  if (process.stdout.writableNeedDrain) await once(process.stdout, 'drain')
}
