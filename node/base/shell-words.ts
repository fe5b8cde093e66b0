/** Text as a word of sh, which no shell expands or splits. */

export function quote(text: string): string {
  return `'${text.replaceAll("'", `'\\''`)}'`
}

/** For an argument in a command that a user is told to run. */
export function quoteIfNeeded(text: string): string {
  return /^[\w./-]+$/.test(text) ? text : quote(text)
}
