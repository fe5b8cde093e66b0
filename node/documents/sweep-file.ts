/**
 * Sweep files: CSV or TSV as spreadsheets save them, with the parameters' names above one row for each task.
 *
 * Values stay text, so 007 and a decimal comma arrive as written. A guess about the file is told to the user,
 * and a row that does not fit the header is refused, never padded or cut.
 */
import { CsvError, type Info } from 'csv-parse'
import { parse } from 'csv-parse/sync'
import { VariableName } from '../../protocols/notation.ts'
import type { Parameters } from '../../src/model/jobs/parameters.ts'
import { InputError } from '../base/errors.ts'
import { shorten } from './issues.ts'
import { decodeText, readBytes, withUnixLines } from './text-file.ts'

const DELIMITERS = [',', ';', '\t', '|']
/** The header is looked for within this many rows that are not blank. */
const HEADER_WITHIN = 10

interface Row {
  line: number
  cells: string[]
}

export function readSweepFile(path: string, remark: (text: string) => void): Parameters[] {
  return readSweep(path, readBytes(path), remark)
}

/** `path` only names the bytes. */
export function readSweep(path: string, bytes: Buffer, remark: (text: string) => void): Parameters[] {
  const whole = withUnixLines(
    decodeText(path, bytes, () => remark(`${path} is not in UTF-8, and was read as Windows-1252`)),
  )
  const declared = /^"?sep=(.)"?[,;\t]*$/im.exec(whole.slice(0, whole.indexOf('\n')))
  const text = declared ? whole.slice(declared[0].length) : whole
  const rows = rowsOf(path, text, declared?.[1] ?? delimiterOf(path, text))
  const headerAt = headerPosition(rows)
  const header = rows[headerAt]
  if (!header)
    throw new InputError(`${path}:1: the file is empty: write the parameters' names, then a row for each task`)
  const names = namesOf(path, header)
  if (headerAt > 0) remark(`${path}: skipped the title above the header on line ${header.line}`)
  if (headerAt === rows.length - 1) {
    throw new InputError(`${path}:${header.line}: there is only a header: add a row for each task below it`)
  }
  const body = rows.slice(headerAt + 1)
  const sweep = body.map((row) => parametersOf(path, row, names))
  for (const [{ line }, kind] of doubtfulRows(body)) {
    const fix = 'remove it, or if it is a task, swap it with another row'
    throw new InputError(`${path}:${line}: this looks like a row of ${kind}, and would become a task: ${fix}`)
  }
  return sweep
}

function* doubtfulRows(body: Row[]): Generator<[Row, kind: string]> {
  const [first, second] = body
  const last = body.at(-1)
  const isUnits = ({ cells }: Row): boolean => cells.every((cell) => /^(-?|\(\D+\)|\[\D+\])$/.test(cell))
  if (first && second && isUnits(first) && !isUnits(second)) yield [first, 'units']
  if (last && second && isTotals(last, body.slice(0, -1))) yield [last, 'totals']
}

/** `sum` is also a value like any other, as in mean, max and sum. Then the row does not add up those above it. */
function isTotals({ cells }: Row, above: Row[]): boolean {
  const [label = ''] = cells.filter(Boolean)
  const numberIn = (cell = ''): number => Number.parseFloat(cell.replace(',', '.'))
  const addsUp = (cell: string, at: number): boolean =>
    Math.abs(above.reduce((sum, row) => sum + numberIn(row.cells[at]), 0) / numberIn(cell) - 1) < 0.01
  return /^(grand )?totals?:?$/i.test(label) || (/^sum:?$/i.test(label) && cells.some(addsUp))
}

function rowsOf(path: string, text: string, delimiter: string, limit = -1): Row[] {
  const rows: Row[] = []
  let line = 1
  const keep = (cells: string[], { lines }: Pick<Info, 'lines'>): null => {
    if (cells.some(Boolean)) rows.push({ line, cells })
    line = lines + 1
    return null
  }
  try {
    parse(text, {
      delimiter,
      record_delimiter: '\n',
      relax_column_count: true,
      trim: true,
      to_line: limit,
      on_record: keep,
    })
  } catch (error) {
    if (!(error instanceof CsvError)) throw error
    // A sample may end anywhere. What is wrong with it will show when the whole is read.
    if (limit > 0) return rows
    throw new InputError(
      `${path}:${line}: a quote in this row is unclosed or misplaced: ` +
        'put the whole value in quotes, and double any quote inside it, as in "5"" disk"',
    )
  }
  return rows
}

/** Names hold no delimiter, so the right one is that which splits the header into the most names. */
function delimiterOf(path: string, text: string): string {
  const scores = DELIMITERS.map((delimiter) => {
    const rows = rowsOf(path, text, delimiter, 10 * HEADER_WITHIN)
    const cells = rows[headerPosition(rows)]?.cells ?? []
    return cells.length + cells.filter(isName).length * 1_000
  })
  const best = Math.max(...scores)
  if (/\.(tsv|tab)$/i.test(path) && scores[DELIMITERS.indexOf('\t')] === best) return '\t'
  return DELIMITERS[scores.indexOf(best)] ?? ','
}

/** A title is a lone cell that could be no header itself, above a header of several names. */
function headerPosition(rows: Row[]): number {
  const filled = rows.slice(0, HEADER_WITHIN).map(({ cells }) => cells.filter(Boolean))
  const wide = filled.findIndex((cells) => cells.length > 1)
  return wide > 0 && !filled[0]?.every(isName) && filled[wide]?.every(isName) ? wide : 0
}

function isName(cell: string): boolean {
  return VariableName.safeParse(cell.trim()).success
}

function namesOf(path: string, { line, cells }: Row): string[] {
  const names = cells.map((cell) => cell.trim())
  const columns = new Map<string, number>()
  for (const [at, name] of names.entries()) {
    // A column without a name is fine as long as it is empty.
    if (name === '') continue
    const place = `${path}:${line}: column ${at + 1}: "${shorten(name, 60)}"`
    if (!isName(name)) {
      throw new InputError(
        `${place} cannot name a parameter: the first row must hold names of letters, digits and underscores, as in learning_rate`,
      )
    }
    if (name === 'index' || name === '__proto__') throw new InputError(`${place} is reserved: rename the column`)
    const earlier = columns.get(name.toUpperCase())
    if (earlier) throw new InputError(`${place} is also the name of column ${earlier}: rename one`)
    columns.set(name.toUpperCase(), at + 1)
  }
  return names.slice(0, names.findLastIndex(Boolean) + 1)
}

function parametersOf(path: string, { line, cells }: Row, names: string[]): Parameters {
  const stray = cells.findIndex((cell, at) => cell !== '' && !names[at])
  if (stray >= 0) {
    throw new InputError(
      `${path}:${line}: column ${stray + 1}: "${shorten(cells[stray] ?? '', 60)}" has no name in the header: ` +
        'name the column, put a value that holds the delimiter in quotes, or remove any title above the header',
    )
  }
  if (cells.length < names.length) {
    throw new InputError(
      `${path}:${line}: the row has ${cells.length} of ${names.length} values, and none for ${names.at(-1)}: ` +
        'complete or remove it; an empty value still needs its delimiter',
    )
  }
  if (names.length > 1 && names.every((name, at) => name === cells[at])) {
    throw new InputError(`${path}:${line}: the header appears again, as where files were joined: remove this row`)
  }
  return Object.fromEntries(names.flatMap((name, at) => (name ? [[name, cells[at] ?? '']] : [])))
}
