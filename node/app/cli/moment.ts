/** The ends of a period, as people type them: how long ago, or a month, day or time, which is local unless it has a zone. */
import { InvalidArgumentError } from 'commander'
import { parseDuration } from '../../../protocols/units.ts'

const CALENDAR = /^(\d{4}-\d\d)(?:-(\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d:\d\d)?)?)?$/

export interface SelectionOptions {
  since?: string
  until?: string
  site?: string
  user?: string
}

/** As ISO 8601. */
export function moment(text: string): string {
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
