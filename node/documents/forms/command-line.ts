/** A command as one line of text, and as the words that a shell would make of it. */
import { NotationError } from '../../../protocols/units.ts'
import { quote } from '../../base/shell-words.ts'

const PIECE = /\\\n|\s+|'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s'"\\]+|./gs
/** Outside quotes. A placeholder's braces mean nothing to a shell, unlike those of {a,b} and {1..3}. */
const SHELL_SYNTAX = /[|&;<>()$`*?[]|\{(?=[^{}]*\})[^{}]*(,|\.\.)/

/** Undefined if only a shell can run the line, as it has a pipe, a variable, a glob or the like. */
export function wordsOfLine(line: string): string[] | undefined {
  const words: string[] = []
  let isInWord = false
  let needsShell = /^\s*\w+=/.test(line)
  for (const [piece] of line.trim().matchAll(PIECE)) {
    if (piece === '\\\n') continue
    if (/^\s/.test(piece)) {
      needsShell ||= piece.includes('\n')
      isInWord = false
      continue
    }
    if (!isInWord && /^[#~]/.test(piece)) return undefined
    if (piece === '\\') throw new NotationError('the line ends in a backslash: remove it')
    if (piece === '"' || piece === "'") {
      if (needsShell) return undefined
      throw new NotationError(`a ${piece} is never closed: add the other`)
    }
    if (piece.startsWith('"')) needsShell ||= /[$`]/.test(piece.replace(/\\./gs, ''))
    else if (!/^['\\]/.test(piece)) needsShell ||= SHELL_SYNTAX.test(piece)
    words.push((isInWord ? words.pop() : '') + unquoted(piece))
    isInWord = true
  }
  return needsShell ? undefined : words
}

function unquoted(piece: string): string {
  if (piece.startsWith('"')) return piece.slice(1, -1).replace(/\\(?:([$`"\\])|\n)/g, '$1')
  if (piece.startsWith("'")) return piece.slice(1, -1)
  return piece.startsWith('\\') ? piece.slice(1) : piece
}

/** Whether a shell takes this text as it stands, in quotes or outside them. */
export function isPlainWord(text: string): boolean {
  return /^[\p{L}\p{N}_./:=,+@%-]+$/u.test(text)
}

export function lineOfWords(words: string[]): string {
  const isPlain = (word: string, at: number): boolean =>
    isPlainWord(word.replace(/\{\w+\}/g, 'x')) && (at > 0 || !word.includes('='))
  return words.map((word, at) => (isPlain(word, at) ? word : quote(word))).join(' ')
}
