/** Reads a file of commands, one on each line, as GNU parallel takes them. */
import { LIMITS } from '../../protocols/limits.ts'
import { InputError } from '../base/errors.ts'
import { decodeText, readBytes, withUnixLines } from './text-file.ts'

const BLANK_OR_COMMENT = /^\s*(#|$)/
const CONTINUED = /(?<!\\)(\\\\)*\\$/

/** Blank lines and comments are left out. A line that ends in a backslash goes on in the next, as in a shell. */
export function readCommandLines(path: string): string[] {
  const name = path === '-' ? 'standard input' : path
  const text = withUnixLines(decodeText(name, readBytes(name, path === '-' ? 0 : undefined)))
  const commands: string[] = []
  let begun: { at: number; text: string } | undefined
  for (const [at, written] of text.replace(/\n$/, '').split('\n').entries()) {
    // Files that were joined with cat may each have had a byte-order mark.
    const line = written.replace(/^\uFEFF+/, '')
    if (!begun && BLANK_OR_COMMENT.test(line)) continue
    begun = begun ? { at: begun.at, text: `${begun.text}\n${line}` } : { at, text: line }
    if (Buffer.byteLength(begun.text) > LIMITS.commandLineBytes) {
      throw new InputError(
        `${name}:${begun.at + 1}: this command is longer than ${LIMITS.commandLineBytes} bytes: put it in a script`,
      )
    }
    if (line.endsWith('\\') && CONTINUED.test(line)) continue
    // Spaces at the end mean nothing to a shell, and must not make it another task than before.
    commands.push(begun.text.replace(/(?<![\\ \t])[ \t]+$/, ''))
    begun = undefined
  }
  if (begun)
    throw new InputError(`${name}:${begun.at + 1}: this command ends in a backslash, and no line follows: remove it`)
  if (commands.length === 0) throw new InputError(`${name} holds no commands: write one on each line`)
  return commands
}
