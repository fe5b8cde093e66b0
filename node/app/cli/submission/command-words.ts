/** Finds the words of a command that may name files which it reads, also inside the text of `sh -c`. */
import { basename } from 'node:path'

export interface CommandWords {
  paths: string[]
  /** Patterns that a shell will expand. */
  globs: string[]
  /** What follows `python -m`, and `python -c`. */
  modules: string[]
  code: string[]
}

const SHELL = /^(ba|da|k|z)?sh$/
const PYTHON = /^(python|pypy)[\d.]*$/
const TOKEN = /#.*|[\n;|()`]|&(?!>)|[\d&]?>[>|&]?|<+|(?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|[^\s;|&()`<>'"\\])+/g
/** A redirection, or the name of an option or setting, after which comes a file to write. */
const BEFORE_OUTPUT =
  /^([\d&]?>[>|&]?|-[oO]|of|-*((\w+[-_.])?out(put|file|dir)?|save|log(file)?|dest)([-_.](file|dir|path|to|name|csv|json))?)$/
const WRITES_ALL = new Set(['tee', 'touch', 'rm', 'truncate', 'mkdir'])
const WRITES_LAST = new Set(['cp', 'mv', 'ln'])
const READS_NONE = new Set(['echo', 'printf'])

/** A file that is first named as one to write is not read, or only after the command has written it. */
export function wordsOf(command: string[]): CommandWords {
  const found: CommandWords = { paths: [], globs: [], modules: [], code: [] }
  const written = new Set<string>()

  function read(words: string[], isShellText: boolean): void {
    const program = basename(words[0] ?? '')
    let interpreter = ''
    for (const [at, word] of words.entries()) {
      const before = words[at - 1] ?? ''
      const [, option = /^-|>/.test(before) ? before : '', value = word] = /^([\w.-]+)=(.*)$/s.exec(word) ?? []
      const path = value.replace(/^(\.\/)+/, '')
      const isOutput = WRITES_ALL.has(program) || (WRITES_LAST.has(program) && at === words.length - 1)
      if (SHELL.test(interpreter) && /^-[a-z]*c$/.test(before)) for (const part of commandsIn(word)) read(part, true)
      else if (PYTHON.test(interpreter) && before === '-m') found.modules.push(word)
      else if (PYTHON.test(interpreter) && before === '-c') found.code.push(word)
      else if (before !== '<' && (isOutput || BEFORE_OUTPUT.test(option))) written.add(path)
      else if (!written.has(path) && (at === 0 ? value.includes('/') : !READS_NONE.has(program))) {
        found[isShellText && /[*?]/.test(path) ? 'globs' : 'paths'].push(path)
      }
      if (!word.startsWith('-')) interpreter = basename(word)
    }
  }

  read(command, false)
  return found
}

/** The simple commands of shell text, with their quotes taken off. */
function commandsIn(text: string): string[][] {
  const commands: string[][] = [[]]
  for (const [token] of text.matchAll(TOKEN)) {
    if (/^[#\n;|&()`](?!>)/.test(token)) commands.push([])
    else commands.at(-1)?.push(token.replace(/\\(.)|'([^']*)'|"((?:\\.|[^"\\])*)"/g, '$1$2$3'))
  }
  return commands
}
