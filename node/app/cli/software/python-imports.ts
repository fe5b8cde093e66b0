/** Reads which modules Python code imports, and finds those that lie beside it. Nothing is run. */
import { dirname, join } from 'node:path'
import { isFile, isFolder, namesOf, textOf } from '../../../base/optional-files.ts'

const STRING_OR_COMMENT = /("""|''')[\s\S]*?\1|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|#.*/g
const IMPORT = /(?:^|[;:])[ \t]*(?:from[ \t]+([\p{L}\w.]+)[ \t]+)?import\b[ \t]*(\([^)]*\)|[^\n;]+)/gmu
const IMPORT_BY_NAME = /\b(?:import_module|__import__)\(\s*['"]([\w.]+)['"]/g

export const MODULE_FILE = /^([\p{L}_][\p{L}\w]*)\.(?:py|(?:[\w-]+\.)?so)$/u

/** Dotted names, with the leading dots of a relative import. `from a import b` gives a.b, which may be a module. */
export function importsIn(code: string): string[] {
  const bare = code
    .replace(/\r\n?/g, '\n')
    .replace(/^\uFEFF/, '')
    .replace(STRING_OR_COMMENT, '')
    .replaceAll('\\\n', ' ')
  const stated = [...bare.matchAll(IMPORT)].flatMap(([, from, list = '']) => {
    const names = list.split(',').flatMap((item) => /[\p{L}\w.*]+/u.exec(item)?.[0] ?? [])
    return from === undefined ? names : names.map((name) => (from.endsWith('.') ? from + name : `${from}.${name}`))
  })
  return [...stated, ...Array.from(code.matchAll(IMPORT_BY_NAME), ([, name = '']) => name)]
}

export function isPackage(folder: string): boolean {
  return isFile(join(folder, '__init__.py'))
}

/** The files that these imports load from `root`, which is on Python's path, and all that those import in turn. */
export function modulesUnder(root: string, imports: string[]): string[] {
  const found = new Set<string>()
  const listings = new Map<string, string[]>()
  const pending = imports.map((name) => ({ name, from: root }))
  const take = (file: string): void => {
    if (found.has(file) || !isFile(file)) return
    found.add(file)
    if (file.endsWith('.py')) for (const name of importsIn(textOf(file))) pending.push({ name, from: dirname(file) })
  }
  for (const { name, from } of pending) {
    const dots = name.search(/[^.]|$/)
    let folder = dots === 0 ? root : join(from, '../'.repeat(dots - 1))
    for (const part of name.slice(dots).split('.')) {
      const names = listings.get(folder) ?? namesOf(folder)
      listings.set(folder, names)
      // A package may list its modules in `__all__`, and `*` then loads them.
      const isNamed = (file: string): boolean => MODULE_FILE.test(file) && (part === '*' || file.startsWith(`${part}.`))
      for (const file of names.filter(isNamed)) take(join(folder, file))
      folder = join(folder, part)
      if (!isFolder(folder)) break
      take(join(folder, '__init__.py'))
    }
  }
  return [...found]
}
