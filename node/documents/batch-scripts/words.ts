/** Splits a directive into words. Quotes group, and a # outside them starts a comment, even within a word. */
import { NotationError } from '../../../protocols/units.ts'

/** With `escapes`, as in Slurm, a backslash takes the meaning from a quote, a # or a backslash, but not from a space. */
export function splitWords(text: string, { escapes }: { escapes: boolean }): string[] {
  const words: string[] = []
  let word: string | undefined
  let quote: string | undefined
  let isEscaped = false
  for (const character of text) {
    if (!quote && (character === ' ' || character === '\t')) {
      if (word !== undefined) words.push(word)
      word = undefined
      isEscaped = false
    } else if (isEscaped) {
      word = (word ?? '') + character
      isEscaped = false
    } else if (escapes && character === '\\') {
      isEscaped = true
    } else if (character === quote || (!quote && (character === '"' || character === "'"))) {
      word ??= ''
      quote = quote ? undefined : character
    } else if (!quote && character === '#') {
      break
    } else {
      word = (word ?? '') + character
    }
  }
  if (quote) throw new NotationError(`a ${quote} is never closed: add the other, or start a comment with #`)
  return word === undefined ? words : [...words, word]
}
