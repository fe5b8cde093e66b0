/** Turns the lines of a Standard Workload Format log into rows of numbers. What it cannot be sure of, it refuses. */
import { counted } from '../../protocols/units.ts'
import { getOrAdd } from '../../src/model/collections/multimap.ts'
import { LineError, NOT_TEXT } from './lines.ts'

const FIELD_NAMES = [
  'job number',
  'submit time',
  'wait time',
  'run time',
  'allocated CPUs',
  'CPU time',
  'used memory',
  'requested CPUs',
  'requested time',
  'requested memory',
  'status',
  'user',
  'group',
  'program',
  'queue',
  'partition',
  'preceding job',
  'think time',
]

/** The fields that a replay uses, numbered from 1 as the format numbers them. */
export const FIELD = {
  id: 1,
  submit: 2,
  run: 4,
  allocatedCpus: 5,
  requestedCpus: 8,
  limit: 9,
  user: 12,
  program: 14,
  partition: 16,
} as const

/** Above Unix time in seconds, below Unix time in milliseconds, and still exact to the millisecond. */
const MAX_SECONDS = 1e11
const TIME_FIELDS = [FIELD.submit, FIELD.run, FIELD.limit]
/** A log may do without these. One that fills them in must have them in every row, or it was cut. */
const OPTIONAL_FIELDS = [FIELD.requestedCpus, FIELD.limit, FIELD.partition]

/** The format numbers users, groups, programs and queues, but some published logs name them. */
const NAMED_FIELDS = [12, 13, 14, 15]

const NUMBER = /^[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?$/i
/** Hexadecimal, octal and binary are all that `Number` reads as finite and NUMBER does not. */
const MAYBE_OTHER_BASE = /[xob]/i
// biome-ignore-start lint/suspicious/noControlCharactersInRegex: they are what these look for
/** A comment, or the Ctrl-Z with which DOS ended a file. */
const END_OF_FIELDS = /[;\x1a]/
const PADDING = /^[\s\x00]*$/
const BINARY = /[\x00-\x08\x0e-\x1f]/
// biome-ignore-end lint/suspicious/noControlCharactersInRegex: they are what these look for

export type Row = number[]

/** The format writes -1 for an unknown value, and a short row's missing fields are unknown too. */
export function field(row: Row, number: number): number {
  return row[number - 1] ?? -1
}

export class SwfRows {
  #fieldsNeeded: number = FIELD.allocatedCpus
  #inHeading = true
  #columnTitles: string | undefined
  /** Whether the first row ended with the format's last field. */
  #endsAtLastField: boolean | undefined
  readonly #names = new Map<string, number>()

  /** Undefined for a line that holds no row. */
  parse(line: string): Row | undefined {
    const end = line.search(END_OF_FIELDS)
    const text = (end < 0 ? line : line.slice(0, end)).trim()
    if (PADDING.test(text) || text === this.#columnTitles) return undefined
    const words = text.split(/\s+/, FIELD_NAMES.length + 1)
    const hasMore = words.splice(FIELD_NAMES.length).length > 0
    const row = words.map(Number)
    if (!row.every(Number.isFinite) || MAYBE_OTHER_BASE.test(text)) {
      if (BINARY.test(text)) throw new LineError(NOT_TEXT)
      if (this.#inHeading && isTitle(words)) {
        // Logs that were joined end to end repeat it.
        this.#columnTitles = text
        return undefined
      }
      checkNumbers(words)
      this.#numberNames(words, row, hasMore)
    }
    this.#endsAtLastField ??= words.length === FIELD_NAMES.length && !hasMore
    this.#inHeading = false
    if (text.includes('\t')) checkCells(line, row)
    this.#checkWidth(row, line)
    checkValues(row)
    return row
  }

  /** Names count down from -2, so that none is taken for a number of the log's own. */
  #numberNames(words: string[], row: Row, hasMore: boolean): void {
    for (const number of NAMED_FIELDS) {
      const word = words[number - 1]
      if (word === undefined || isNumber(word)) continue
      // A space in a name would move the home site to another field.
      if ((hasMore && this.#endsAtLastField && hasSecondName(words, number)) || /^"[^"]*$/.test(word)) {
        throw new LineError(`${named(number)} seems to be a name with a space in it: write it as one word`)
      }
      row[number - 1] = getOrAdd(this.#names, word, () => -2 - this.#names.size)
    }
  }

  #checkWidth(row: Row, line: string): void {
    if (row.length < this.#fieldsNeeded) {
      const fix = /^\s*\d+;/.test(line)
        ? 'a semicolon starts a comment, so part the fields with spaces or tabs'
        : 'complete it, with -1 for unknown values, or remove it'
      const lack = `this row has ${counted(row.length, 'field')} and lacks ${named(this.#fieldsNeeded)}`
      throw new LineError(`${lack}: ${fix}`)
    }
    for (const number of OPTIONAL_FIELDS) {
      if (number > this.#fieldsNeeded && field(row, number) > 0) this.#fieldsNeeded = number
    }
  }
}

function isTitle(words: string[]): boolean {
  return !/^[-+"']?\d/.test(words[0] ?? '') && words.filter((word) => NUMBER.test(word)).length * 2 < words.length
}

function isNumber(word: string): boolean {
  return NUMBER.test(word) && Number.isFinite(Number(word))
}

function hasSecondName(words: string[], number: number): boolean {
  return !isNumber(words[number] ?? '-1')
}

function checkNumbers(words: string[]): void {
  for (const [at, word] of words.entries()) {
    if (isNumber(word) || NAMED_FIELDS.includes(at + 1)) continue
    const shown = word.length > 30 ? `${word.slice(0, 30)}…` : word
    const fix = word.includes(',')
      ? 'part the fields with spaces or tabs, and write numbers as in 1234.5'
      : 'write a number, or -1 if it is unknown, or start the line with ; to make it a comment'
    throw new LineError(`${named(at + 1)} is "${shown}", which is not a number: ${fix}`)
  }
}

/** A spreadsheet's empty cell, or its `3 477`, would move every later field to another place. */
function checkCells(line: string, row: Row): void {
  const cells = line.split('\t', FIELD_NAMES.length)
  if (cells.length < FIELD_NAMES.length) return
  for (const [at, cell] of cells.entries()) {
    if (cell === '' && at < row.length && row.length < FIELD_NAMES.length) {
      throw new LineError(`${named(at + 1)} is empty: write -1 for an unknown value`)
    }
    if (/^\d{1,3}(\s\d{3})+(\.\d+)?$/.test(cell)) {
      throw new LineError(`${named(at + 1)} is "${cell}": write the number without spaces`)
    }
  }
}

function checkValues(row: Row): void {
  for (const number of TIME_FIELDS) {
    if (field(row, number) > MAX_SECONDS) {
      throw new LineError(`${named(number)} is ${field(row, number)}, over 3,000 years: give times in seconds`)
    }
  }
  const partition = field(row, FIELD.partition)
  if (!Number.isInteger(partition)) {
    throw new LineError(`${named(FIELD.partition)} is ${partition}: write the home site's number, or -1`)
  }
}

function named(number: number): string {
  return `field ${number} (${FIELD_NAMES[number - 1]})`
}
