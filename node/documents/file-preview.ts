/** What the start of a stranger's file holds. Its content decides, as its name may mislead. */
import '../base/polyfill.ts'
import { isUtf8 } from 'node:buffer'
import { parse } from 'csv-parse/sync'
import { ensureString } from 'ensure-string'
import type { Result } from '../../protocols/rpc.ts'
import { orElse } from '../base/errors.ts'
import { withUnixLines } from './text-file.ts'

type Preview = Result<'blob.preview'>

export const PREVIEW_BYTES = 256 * 1024
const MOST = { rows: 500, columns: 100 }

const PICTURES: [signature: RegExp, type: string][] = [
  [/^\x89PNG\r\n/, 'image/png'],
  [/^\xff\xd8\xff/, 'image/jpeg'],
  [/^GIF8[79]a/, 'image/gif'],
  [/^RIFF.{4}WEBP/s, 'image/webp'],
  [/^.{4}ftypavif/s, 'image/avif'],
  [/^BM.{4}\0{4}/s, 'image/bmp'],
]
const SVG = /^\s*(<\?[^>]*>\s*|<!--(?:(?!-->).)*-->\s*|<!DOCTYPE svg[^>]*>\s*)*<svg[\s>]/s

/** Where two split the rows equally well, the first is meant: a comma may be a decimal one. */
const DELIMITERS = ['\t', ';', ',', '|']

export function previewOf(name: string, start: Buffer, isCut: boolean): Preview {
  const head = start.toString('latin1', 0, 16)
  const [, pictureType = null] = PICTURES.find(([signature]) => signature.test(head)) ?? []
  const decoded = pictureType || head.startsWith('%PDF-') ? undefined : textOf(start, isCut)
  if (decoded === undefined) return { text: null, table: null, pictureType, isCut: false }
  if (SVG.test(decoded.slice(0, 4096))) return { text: decoded, table: null, pictureType: 'image/svg+xml', isCut }
  if (!/\.(csv|tsv|tab)$/i.test(name)) return { text: decoded, table: null, pictureType, isCut }

  const text = withUnixLines(decoded)
  const rows = rowsOf(isCut ? text.slice(0, text.lastIndexOf('\n') + 1) : text)
  const isLarger = rows.length > MOST.rows || rows.some((row) => row.length > MOST.columns)
  return { text, table: tableOf(rows.slice(0, MOST.rows)), pictureType, isCut: isCut || isLarger }
}

/** Undefined for binary data. A character that the cut went through must not make UTF-8 look like another encoding. */
function textOf(bytes: Buffer, isCut: boolean): string | undefined {
  const endings = isCut ? [0, 1, 2, 3] : []
  const whole = endings.map((cut) => bytes.subarray(0, bytes.length - cut)).find((part) => isUtf8(part))
  const text = ensureString(whole ?? bytes)
  return text.includes('\0') ? undefined : text.replace(/^\uFEFF+/, '')
}

function rowsOf(whole: string): string[][] {
  const [declaration = '', declared] = /^"?sep=(.)"?[,;\t]*\n/i.exec(whole) ?? []
  const options = { relax_column_count: true, relax_quotes: true, skip_records_with_error: true, to: MOST.rows + 1 }
  const readings = (declared ? [declared] : DELIMITERS).map((delimiter) =>
    orElse<string[][]>([], () =>
      parse(whole.slice(declaration.length), {
        ...options,
        delimiter,
        skip_empty_lines: true,
        ltrim: delimiter !== '\t',
      }),
    ),
  )
  const scores = readings.map((rows) => {
    const width = usualWidth(rows)
    return width > 1 ? rows.filter((row) => row.length === width).length : 0
  })
  const best = Math.max(...scores)
  // A delimiter that splits only a few rows is part of their text.
  const reading = readings[2 * best >= (readings[0]?.length ?? 0) ? scores.indexOf(best) : 0]
  return reading?.map((row) => row.map((cell) => cell.trim())).filter((row) => row.some(Boolean)) ?? []
}

function usualWidth(rows: string[][]): number {
  const counts = new Map<number, number>()
  for (const { length } of rows) counts.set(length, (counts.get(length) ?? 0) + 1)
  return [...counts].sort(([a, ofA], [b, ofB]) => ofB - ofA || b - a)[0]?.[0] ?? 0
}

/** A title or a comment is a row above the header with one cell filled in. */
function tableOf(all: string[][]): Preview['table'] {
  const isTitle = ([first = '', ...rest]: string[]): boolean =>
    first !== '' && (!rest.some(Boolean) || (first.startsWith('#') && rest.length + 1 !== usualWidth(all)))
  const headerAt = Math.max(
    0,
    all.findIndex((row) => !isTitle(row)),
  )
  const rows = all.slice(headerAt)
  const width = Math.min(MOST.columns, Math.max(...rows.map((row) => row.findLastIndex(Boolean) + 1)))
  const [header, ...body] = rows.map((row) => Array.from({ length: width }, (_, at) => row[at] ?? ''))
  const title = all.slice(0, headerAt).map((row) => row.filter(Boolean).join(' '))
  return header ? { title, header, rows: body } : null
}
