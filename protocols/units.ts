/** Durations, sizes and lists as people type and read them. Free of zod, so that quick commands can load it. */

/** Text that does not spell what it should. The message says how to write it. */
export class NotationError extends Error {
  override name = 'NotationError'
}

const SECONDS_IN = { d: 86_400, h: 3_600, m: 60, s: 1 } as const
const NUMBER = String.raw`(\d+(?:\.\d+)?)`
const WITH_UNITS = new RegExp(`^(?:${NUMBER}d ?)?(?:${NUMBER}h ?)?(?:${NUMBER}m(?:in)? ?)?(?:${NUMBER}s)?$`, 'i')
const AS_CLOCK = /^(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)$/

/** Reads `90s`, `2h30m`, `1:30:00` or `2-00:00:00` as seconds. */
export function parseDuration(text: string): number {
  const trimmed = text.trim()
  if (/^[\d.]+$|^\d+:\d+$/.test(trimmed)) {
    throw new NotationError(`"${text}" is ambiguous: give a unit, as in 90s, 30m or 2h, or write 1:30:00`)
  }
  const match = trimmed === '' ? null : (WITH_UNITS.exec(trimmed) ?? AS_CLOCK.exec(trimmed))
  if (!match) throw new NotationError(`"${text}" is not a duration: write 90s, 2h30m, 1:30:00 or 2-00:00:00`)
  return Object.values(SECONDS_IN).reduce((sum, seconds, at) => sum + seconds * Number(match[at + 1] ?? 0), 0)
}

/** Reads the age at which jobs are deleted. Other programs take `6M` for six months, so here it must not mean minutes. */
export function parseAge(text: string): number {
  if (/^\s*[\d.]+M\s*$/.test(text)) {
    throw new NotationError(`"${text}" could be months or minutes: write days, as in 180d, or minutes, as in 30min`)
  }
  return parseDuration(text)
}

/** Reads a duration, or a date and time with its zone such as `2027-03-01T18:00+01:00`. */
export function parseDeadline(text: string): { afterSeconds: number } | { atMs: number } {
  if (!/^\s*\d{4}-\d\d-\d\d/.test(text)) return { afterSeconds: parseDuration(text) }
  const hasZone = /[T ]\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|[+-]\d\d:?\d\d)\s*$/i.test(text)
  const atMs = Date.parse(text.trim())
  // Date.parse rolls 30 February over into March.
  const day = text.trim().slice(0, 10)
  if (hasZone && !Number.isNaN(atMs) && new Date(day).toJSON()?.startsWith(day)) return { atMs }
  throw new NotationError(
    `"${text}" is not a date and time with a zone: write 2027-03-01T18:00Z, or a duration such as 2h`,
  )
}

const SIZE = new RegExp(`^${NUMBER} ?(?:([KMGTP])(?:i?B)?|B)$`, 'i')
const SIZE_PREFIXES = 'KMGTP'

/** Reads `4G`, `512MiB` or `1.5GB` as bytes. Every prefix is a power of 1024. */
export function parseSize(text: string): number {
  const match = SIZE.exec(text.trim())
  if (!match) throw new NotationError(`"${text}" is not a size: give a number and a unit, as in 512M or 4G`)
  const power = match[2] ? SIZE_PREFIXES.indexOf(match[2].toUpperCase()) + 1 : 0
  const bytes = Math.ceil(Number(match[1]) * 1024 ** power)
  if (!Number.isSafeInteger(bytes)) throw new NotationError(`"${text}" is too large: give a size below 8P`)
  return bytes
}

const RATE = new RegExp(`^${NUMBER} ?([kKmMgG])?(?:([Bb]its?|b)|(i?B))?(?:/s|ps)?$`)

/** Reads `100Mbit`, `1 Gbit/s` or `12MB/s` as bytes a second. As links are named, bits go by 1000, and `100` is Mbit/s. */
export function parseBandwidth(text: string): number {
  const [, number, prefix, bits, bytes] = RATE.exec(text.trim()) ?? []
  if (!(Number(number) > 0)) throw new NotationError(`"${text}" is not a bandwidth: write 100Mbit, 1Gbit or 12MB/s`)
  const power = prefix ? SIZE_PREFIXES.indexOf(prefix.toUpperCase()) + 1 : bits || bytes ? 0 : 2
  return bytes ? Number(number) * 1024 ** power : (Number(number) * 1000 ** power) / 8
}

/** The two largest units of a duration, as in `2h30m`. */
export function formatDuration(seconds: number): string {
  if (seconds < 10) return `${Number(seconds.toFixed(1))}s`
  const parts: string[] = []
  let left = Math.round(seconds)
  for (const [unit, size] of Object.entries(SECONDS_IN)) {
    const count = Math.floor(left / size)
    left -= count * size
    if (count > 0 || parts.length > 0) parts.push(count > 0 ? `${count}${unit}` : '')
  }
  return parts.slice(0, 2).join('')
}

export function formatSize(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), SIZE_PREFIXES.length)
  return power === 0 ? `${bytes} B` : `${Number((bytes / 1024 ** power).toFixed(1))} ${SIZE_PREFIXES[power - 1]}iB`
}

/** As links are named: `20 Mbit/s`. */
export function formatBandwidth(bytesPerSecond: number): string {
  const bits = Number((8 * bytesPerSecond).toPrecision(2))
  const power = Math.min(Math.floor(Math.log10(Math.max(bits, 1)) / 3), 3)
  return `${bits / 1000 ** power} ${['', 'k', 'M', 'G'][power]}bit/s`
}

/** As in `1 task` and `3 tasks`. */
export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`
}

/** As in `a, b and 3 more`. */
export function firstFew(names: string[], shown = 5): string {
  return names.slice(0, shown).join(', ') + (names.length > shown ? ` and ${names.length - shown} more` : '')
}

export function formatUsd(usd: number): string {
  return `$${usd.toFixed(usd < 0.1 ? 4 : 2)}`
}
