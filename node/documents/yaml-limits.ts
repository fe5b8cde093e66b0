/** The YAML parser spends time and memory on every token, so a file that is sure to be refused is given up on early. */
import { type CST, Lexer, type LineCounter, Parser } from 'yaml'
import { LIMITS } from '../../protocols/limits.ts'

/** No list or map may be longer, except in a sweep. */
const MOST_ENTRIES = Math.max(LIMITS.inputFilesPerJob, LIMITS.stepsPerJob)

/** The parser's tokens. `refusal` makes the error for a reason at an offset. */
export function* boundedTokens(
  text: string,
  lines: LineCounter,
  refusal: (offset: number, why: string) => Error,
): Generator<CST.Token> {
  lines.addNewLine(0)
  const excess = excessIn(text)
  if (excess)
    throw refusal(0, `the file has more than ${LIMITS.requestValues} ${excess}: split it, or move its data to an input`)
  const parser = new Parser(lines.addNewLine)
  for (const lexeme of new Lexer().lex(text)) {
    yield* parser.next(lexeme)
    const open = parser.stack
    if (open.length > 2 * LIMITS.requestDepth) {
      throw refusal(parser.offset, 'the file is nested too deeply: check that it is the right one')
    }
    // The parser may have begun one more entry than there are.
    const long = open.find((token) => 'items' in token && token.items.length > MOST_ENTRIES + 1)
    if (long && !open.some(isAtSweep))
      throw refusal(long.offset, `this has more than ${MOST_ENTRIES} entries: split the job`)
  }
  yield* parser.end()
}

function excessIn(text: string): string | undefined {
  const kinds = { lines: /\n/g, 'punctuation marks': /[,:[\]{}&*!]|[-?"'][ \t"']/g }
  return Object.entries(kinds).find(([, marks]) => {
    let count = 0
    while (count <= LIMITS.requestValues && marks.test(text)) count++
    return count > LIMITS.requestValues
  })?.[0]
}

function isAtSweep(token: CST.Token): boolean {
  const key = 'items' in token ? token.items.at(-1)?.key : undefined
  return !!key && 'source' in key && /^["']?sweep["']?$/.test(key.source)
}
