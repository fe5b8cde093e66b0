/** The end of a task's log, kept up to date page by page. */
import type { Params, Result } from '../../../../protocols/rpc.ts'

type Page = Result<'task.logs'>
export type WhichLog = Omit<Params<'task.logs'>, 'offset' | 'encoding'>

/** More would make the page slow to lay out. */
export const KEPT_CHARACTERS = 200_000

export interface Tail extends Omit<Page, 'more'> {
  /** Whether there is earlier text. */
  isCut: boolean
}

export const UNREAD: Tail = { text: '', attempt: 0, nextOffset: 0, ended: false, notice: null, isCut: false }

/** Reads all that there is by now. A new attempt's log takes the place of the last one's. */
export async function readOn(before: Tail, pageAt: (offset: number) => Promise<Page>): Promise<Tail> {
  for (let tail = before; ; ) {
    const { more, ...page } = await pageAt(tail.nextOffset)
    if (page.attempt !== tail.attempt && tail.nextOffset > 0) {
      tail = UNREAD
      continue
    }
    const text = tail.text + page.text
    tail = { ...page, text: text.slice(-KEPT_CHARACTERS), isCut: tail.isCut || text.length > KEPT_CHARACTERS }
    if (!more) return tail
  }
}

/** ECMA-48's sequences, as for a colour, for a title or a link, and for a character set; and the bell. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: it is there to find them.
const TERMINAL_CODES = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*|[ -/]*[0-~])|\x07/g

/** Without a terminal's codes, and of a line that a progress bar drew again and again, only the last drawing. */
export function asShown(text: string): string {
  const lines = text.replace(TERMINAL_CODES, '').split('\n')
  return lines.map((line) => line.split('\r').findLast(Boolean) ?? '').join('\n')
}
