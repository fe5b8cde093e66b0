/** Parsers for the values of flags. Commander adds the flag's name to their complaints. */
import { InvalidArgumentError } from 'commander'
import { NotationError, parseAge, parseBandwidth, parseDuration, parseSize } from '../../../protocols/units.ts'
import { readDeadline, readGoal, readUsd } from '../../documents/terms-notation.ts'

type Parser<T> = (text: string) => T

export function wholeNumber(least: number): Parser<number> {
  return (text) => {
    if (/^\d{1,15}$/.test(text) && Number(text) >= least) return Number(text)
    throw new InvalidArgumentError(`Give a whole number, ${least} or more.`)
  }
}

/** An index, or a workflow's task as `tasks` names it. */
export function taskReference(text: string): { step?: string; round?: number; task: number } {
  const [, step, round, index] = /^(?:([\w-]+)(?:\.([1-9]\d{0,8}))?\/)?(\d{1,15})$/.exec(text) ?? []
  if (!index) throw new InvalidArgumentError("Give a whole number, 0 or more, or a workflow's task, as in fit/7.")
  return { ...(step && { step }), ...(round && { round: Number(round) }), task: Number(index) }
}

function inNotation<T>(parse: Parser<T>): Parser<T> {
  return (text) => {
    try {
      return parse(text)
    } catch (error) {
      throw error instanceof NotationError ? new InvalidArgumentError(error.message) : error
    }
  }
}

export const seconds = inNotation(parseDuration)
export const age = inNotation(parseAge)
export const mebibytes = inNotation((text) => Math.ceil(parseSize(text) / 2 ** 20))
export const bytesPerSecond = inNotation(parseBandwidth)
export const deadline = inNotation(readDeadline)
export const goal = inNotation(readGoal)

/** `none` becomes false, as Commander would turn null into an empty text. */
export function orNone<T>(parse: Parser<T>): Parser<T | false> {
  return (text) => text.toLowerCase() !== 'none' && parse(text)
}

/** `SITE` or `SITE/USER`. */
export function guestParty(text: string): { site: string; user?: string } {
  const [, site, user] = /^([^/]+)(?:\/(.+))?$/.exec(text) ?? []
  if (!site) throw new InvalidArgumentError('Write SITE or SITE/USER, as in hpc/ada.')
  return { site, user }
}

/** A shell takes `$5` for a variable, so the flag gets nothing, or the word after it. */
export function dollars(text: string): number {
  if (text === '' || /^--|\.(ya?ml|json)$/.test(text)) {
    throw new InvalidArgumentError('Give US dollars as a plain number, as in 5: a shell swallows $5.')
  }
  return inNotation(readUsd)(text)
}

/** A shell variable that was never set leaves an empty value or, without quotes, the next flag in its place. */
export function nonEmpty(text: string): string {
  if (text === '') throw new InvalidArgumentError('Give a value that is not empty.')
  if (text.startsWith('--')) throw new InvalidArgumentError(`Its value is missing: give one before ${text}.`)
  return text
}

export function assignment(text: string): [name: string, value: string] {
  const equals = text.indexOf('=')
  if (equals < 1) throw new InvalidArgumentError('Write NAME=VALUE.')
  return [text.slice(0, equals), text.slice(equals + 1)]
}

/** `hpc=500h`, or `hpc=none` for no cap. */
export function siteCap(text: string): [site: string, cpuTime: string | null] {
  if (text.indexOf('=') < 1) throw new InvalidArgumentError('Write SITE=TIME, as in hpc=500h.')
  const [site, cpuTime] = assignment(text)
  if (cpuTime.toLowerCase() === 'none') return [site, null]
  seconds(cpuTime)
  return [site, cpuTime]
}

/** One value for each use of the flag. A variadic flag would swallow the job file that follows it. */
export function repeated<T>(parse: Parser<T>): (text: string, earlier?: T[]) => T[] {
  return (text, earlier = []) => [...earlier, parse(text)]
}

const CALENDAR = /^(\d{4}-\d\d)(?:-(\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d:\d\d)?)?)?$/

/** How long ago, or a month, day or time, which is local unless it has a zone. Returns it as ISO 8601. */
export function pointInTime(text: string): string {
  try {
    return (onCalendar(text) ?? new Date(Math.max(0, Date.now() - 1000 * parseDuration(text)))).toISOString()
  } catch {
    throw new InvalidArgumentError(
      'Give how long ago, as in 30d, or a date: 2027-03, 2027-03-15 or "2027-03-15 18:00".',
    )
  }
}

function onCalendar(text: string): Date | undefined {
  const [, month, day = '01', time = '00:00', zone = ''] = CALENDAR.exec(text) ?? []
  // JavaScript takes February 30 for a day in March.
  const exists = month && new Date(`${month}-${day}`).getUTCDate() === Number(day)
  return exists ? new Date(`${month}-${day}T${time}${zone}`) : undefined
}
