/** Numbers and times as only the page shows them. The wording that it shares with the command line is in ../../wording/. */

const WHOLE = new Intl.NumberFormat('en')
const CLOCK = new Intl.DateTimeFormat('en-GB', { timeStyle: 'medium' })
const MINUTE = new Intl.DateTimeFormat('en-GB', { day: 'numeric', month: 'short', hour: '2-digit', minute: '2-digit' })
const DAY = new Intl.DateTimeFormat('en-GB', { dateStyle: 'medium' })

export function whole(count: number): string {
  return WHOLE.format(count)
}

/** As in `1 task` and `12,000 tasks`. */
export function many(count: number, noun: string): string {
  return `${whole(count)} ${noun}${count === 1 ? '' : 's'}`
}

export function hours(value: number): string {
  if (value > 0 && value < 0.01) return '< 0.01'
  return value >= 100 || value === 0 ? whole(Math.round(value)) : value.toFixed(value >= 10 ? 1 : 2)
}

/** In the browser's time zone: `14:05:09` today, `3 Mar, 14:05` this year, else `3 Mar 2027`. */
export function shortTime(iso: string): string {
  const [time, now] = [new Date(iso), new Date()]
  if (time.toDateString() === now.toDateString()) return CLOCK.format(time)
  return (time.getFullYear() === now.getFullYear() ? MINUTE : DAY).format(time)
}

export function nowIso(): string {
  return new Date().toISOString()
}

export function shortened(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text
}

export function sentence(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1)
}
