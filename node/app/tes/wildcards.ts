/** Spells a TES task's paths as the globs of a job's `outputs`, in which more characters have a meaning. */

/** An escaped character, a bracket expression, a run of stars, or any other character. */
const TOKEN = /\\(.)|\[(!?)(\]?(?:\[:\w+:\]|[^\]/])+|\])\]|\*+|./gsu

/** Punctuation goes by its code, as picomatch still gives some of it a meaning after a backslash. */
export function literalGlob(path: string): string {
  return path.replace(/[!-,.:-@[-^`{-~]/g, (mark) => `\\x${mark.charCodeAt(0).toString(16)}`)
}

/** `pattern` has the wildcards of POSIX: `*`, `?` and brackets. */
export function wildcardGlob(pattern: string): string {
  return pattern.replace(TOKEN, (token, escaped?: string, negation?: string, members?: string) => {
    if (members) return `[${negation && '^'}${members}]`
    if (token === '?' || token.startsWith('*')) return token.charAt(0)
    return literalGlob(escaped ?? token)
  })
}
