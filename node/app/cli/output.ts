/** What commands print. Users' and peers' text passes through `printable`, so it cannot drive the terminal. */
import { printable } from '../wording/text.ts'

function printableLines(text: string): string {
  return `${text.split('\n').map(printable).join('\n')}\n`
}

/** A result, for standard output. */
export function print(text: string): void {
  process.stdout.write(printableLines(text))
}

/** Progress, a remark or an error, for standard error. */
export function note(text: string): void {
  process.stderr.write(printableLines(text))
}

export function printJson(value: unknown): void {
  process.stdout.write(`${JSON.stringify(value, null, process.stdout.isTTY ? 2 : 0)}\n`)
}

export type Cell = string | number | null

/** Aligned columns with one line a row and no borders, for grep and awk. It stays quick for a million rows. */
export function table(rows: Cell[][]): string {
  const texts = rows.map((row) => row.map((cell) => printable(String(cell ?? '-'))))
  const widths: number[] = []
  for (const row of texts) {
    for (const [column, text] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, text.length)
  }
  const padded = (text: string, column: number, row: string[]): string =>
    column === row.length - 1 ? text : text.padEnd(widths[column] ?? 0)
  return texts.map((row) => row.map(padded).join('  ').trimEnd()).join('\n')
}

/** An ISO 8601 time as `2025-03-01 14:05:09`, in the local time zone. */
export function localTime(iso: string): string {
  const time = new Date(iso)
  return new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 19).replace('T', ' ')
}
