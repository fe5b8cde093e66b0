/** Text and money as people are shown them. The dashboard's page uses this too, so it needs nothing of Node's. */
import { formatUsd } from '../../../protocols/units.ts'

/** Spells out control characters, line breaks included, and those that reverse the direction of text. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, (character) => {
    if (character === '\n') return '\\n'
    return character === '\t' ? ' ' : `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`
  })
}

/** Dollars and cents, with more digits only for a small amount that has them. */
export function money(usd: number): string {
  return formatUsd(usd).replace(/(\.\d\d)00$/, '$1')
}
