/** Explains YAML's syntax errors by the slips that usually cause them. */
import type { YAMLError } from 'yaml'

export const QUOTE_IT = 'put the whole value in "double quotes"'
export const FALSE_SPACE = 'there is a no-break or invisible space here: retype it as a plain space, or remove it'

/** Characters that word processors and web pages put in, and that YAML would take as part of a name or value. */
export function pastedCharacter(text: string): string | undefined {
  if (/^[“”„‘’]/.test(text)) return `curly quotes do not quote: retype them as " or '`
  if (/^[\u00a0\u200b\ufeff]|[\u00a0\u200b\ufeff]$|(^-|:)\u00a0/.test(text)) return FALSE_SPACE
  return undefined
}

/**
 * The offset of a no-break space that stands where a key's colon or a list's dash needs a plain one. YAML then reads
 * the line as text, and stumbles only on the line after it.
 */
export function falseSpaceBefore(text: string, errorOffset: number): number | undefined {
  const lines = text.slice(0, errorOffset).split('\n')
  const at = lines.slice(0, -1).findLastIndex((line) => !/^\s*(#|$)/.test(line))
  const start = /^ *(?:(?:- +)?[\w.-]+:|-)(?=[\u00a0\u200b\ufeff])/.exec(lines[at] ?? '')?.[0]
  return start === undefined ? undefined : [...lines.slice(0, at), start].join('\n').length
}

export function explainSyntax(error: YAMLError, line: string): string {
  if (error.code === 'TAB_AS_INDENT' || /^ *\t\s*[^\s"]/.test(line)) return 'a tab cannot indent YAML: use spaces'
  if (error.code === 'BAD_DQ_ESCAPE')
    return `in double quotes a backslash starts an escape: write \\\\, or use 'single quotes'`
  if (error.code === 'TAG_RESOLVE_FAILED') return `a value that starts with ! needs quotes: ${QUOTE_IT}`
  if (/(^|\s)(\/\/|\/\*)\s/.test(line)) return 'comments start with #, in JSON files too: change or remove this one'
  const pasted = pastedCharacter(/[“”„‘’\u00a0\u200b\ufeff]/.exec(line)?.[0] ?? '')
  if (pasted) return pasted
  const unquoted = line.replace(/"[^"]*"|'[^']*'/g, '')
  const placeholder = /\{\w+\}/.exec(unquoted)?.[0]
  if (placeholder) return `YAML reads the braces of ${placeholder} as its own: ${QUOTE_IT}`
  const cause = error.message.charAt(0).toLowerCase() + error.message.slice(1)
  if (error.code === 'BAD_SCALAR_START' || error.code === 'BAD_ALIAS') return `${cause}: ${QUOTE_IT}`
  if (error.code === 'BLOCK_AS_IMPLICIT_KEY') {
    return `${cause}: line up the next line with this one, or if the value holds ": ", ${QUOTE_IT}`
  }
  return `${cause}: check the indentation, commas, quotes and brackets here and just above`
}
