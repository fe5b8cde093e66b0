/** Deadlines, budgets and goals as people type them, in a flag or a file. Free of zod, so that flags can afford it. */
import type { Goal } from '../../protocols/goals.ts'
import { NotationError, parseDuration } from '../../protocols/units.ts'

const DATE_AND_TIME =
  /^(\d{4}-\d\d-\d\d)(?:T| +)(\d\d?):(\d\d)(?:(:\d\d)(?:\.\d+)?)? *(Z|UTC|GMT|[+-](?:[01]\d|2[0-3])(?::?[0-5]\d)?)?$/i

/** A deadline as a node takes it. The node may be in another time zone, so a local time gets its offset here. */
export function readDeadline(typed: string): string {
  const text = typed.trim().replace(/^(\d{4})\/(\d\d)\//, '$1-$2-')
  const match = DATE_AND_TIME.exec(text)
  if (!match) return checkedDuration(text)
  const [, date, hour = '', minute, seconds = ':00', zone] = match
  const clock = `${date}T${hour.padStart(2, '0')}:${minute}${seconds}`
  // Date would take 30 February for a day in March.
  if (new Date(`${clock}Z`).toJSON()?.slice(0, 19) !== clock) {
    throw new NotationError(`"${text}" is no real date and time: write year-month-day, and 00:00 to 23:59`)
  }
  if (zone === undefined) return clock + localOffset(clock, text)
  return clock + (/^[+-]/.test(zone) ? `${zone.slice(0, 3)}:${zone.length > 3 ? zone.slice(-2) : '00'}` : 'Z')
}

function checkedDuration(text: string): string {
  if (/^\d{4}-\d\d-\d\d$/.test(text)) {
    throw new NotationError(`"${text}" could mean the start or the end of that day: add a time, as in "${text} 18:00"`)
  }
  try {
    parseDuration(text)
    return text
  } catch {
    const fault = /^[\d.]+$|^\d+:\d+$/.test(text) ? 'is ambiguous' : 'is not a deadline'
    throw new NotationError(
      `"${text}" ${fault}: write a duration such as 90m or 2h30m, or a date and time such as "2027-03-01 18:00"`,
    )
  }
}

/** Of an hour that the clocks repeat, the first, so that the job is on time for both. */
function localOffset(clock: string, text: string): string {
  const local = new Date(clock)
  const minutes = -local.getTimezoneOffset()
  if (local.getTime() + minutes * 60_000 !== Date.parse(`${clock}Z`)) {
    throw new NotationError(`the clocks here skip "${text}": choose another time, or add a zone such as Z or +01:00`)
  }
  return (minutes < 0 ? '-' : '+') + new Date(Math.abs(minutes) * 60_000).toISOString().slice(11, 16)
}

/** Reads `5`, `5.50`, `$5`, `5 USD`, `5,50` or `1,000.00` as dollars. */
export function readUsd(typed: string): number {
  const text = typed.trim().replace(/^(US\$|\$|USD)\s*|\s*(\$|USD)$/gi, '')
  if (/^\+?(\d+\.?\d*|\.\d+)(e[+-]?\d\d?)?$/i.test(text)) return Number(text)
  if (/^\d+,\d\d?$/.test(text)) return Number(text.replace(',', '.'))
  if (/^\d{1,3}(,\d{3})+\.\d+$/.test(text)) return Number(text.replaceAll(',', ''))
  if (/^\d+,\d{3}$/.test(text)) {
    throw new NotationError(
      `"${typed}" is ambiguous: write ${Number(text.replace(',', ''))} or ${Number(text.replace(',', '.'))}`,
    )
  }
  throw new NotationError(`"${typed}" is not a budget: write US dollars as a number, 0 or more, as in 5 or 12.50`)
}

export function readGoal(typed: string): Goal {
  const goal = typed.trim().toLowerCase()
  if (goal === 'cheapest' || goal === 'safest' || goal === 'fastest') return goal
  throw new NotationError(`"${typed}" is not a goal: write cheapest, safest or fastest`)
}
