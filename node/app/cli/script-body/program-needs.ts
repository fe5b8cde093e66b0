/** The variables, libraries and private files that a program finds by itself, as far as its name and its source show them. */
import { homedir } from 'node:os'
import { basename, dirname, join, resolve } from 'node:path'
import { isWithin } from '../../../../protocols/mount-rules.ts'
import { isFile, isFolder, smallTextOf } from '../../../base/optional-files.ts'
import { isPrivate, mayBeKey } from '../../../base/private-files.ts'
import { importsIn, modulesUnder } from '../software/python-imports.ts'
import { matchesOf } from './home-files.ts'
import { isKnown, type ShellState, WILDCARD } from './shell-state.ts'

const SOURCE_FILE = /\.(py|[Rr]|jl|pl|rb|m|js|ya?ml)$/
export const SETTINGS_FILE = /\.(ya?ml|json|toml|ini|cfg|conf(ig)?)$/
/** os.environ["A"], os.getenv("A"), Sys.getenv("A"), get(ENV, "A"), $ENV{A}, process.env.A and Hydra's oc.env:A. */
const READS =
  /(?:\benviron(?:\.get)?|getenv|\bENV)\s*[[({,]\s*["']?([A-Za-z_]\w*)["'}]|\b(?:process\.env\.|oc\.env:)(\w+)/g
/** A text in quotes, or a value in YAML. */
const FILE_NAMES = /(?<=["'])[\w./-]+(?=["'])|(?<=: )[\w./-]+$/gm
/** Code works out the folder above its own, to import from or to read in. */
const CLIMBS = /["']\.\.\/?["']|\.parent\.parent\b|\.parents\[1\]|dirname\([\w.]*dirname\(/
const R_PACKAGE = /\b(?:library|require)\(\s*["']?(\w[\w.]*)|\b(\w[\w.]{0,63})::/g
const LIBRARY_LISTS: [program: RegExp, names: string[]][] = [
  [/^(i?python[\d.]*|torchrun|pytest)$|\.py$/, ['PYTHONPATH']],
  [/^R(script)?$|\.[Rr]$/, ['R_LIBS', 'R_LIBS_USER']],
  [/^perl$|\.pl$/, ['PERL5LIB']],
  [/^julia$|\.jl$/, ['JULIA_LOAD_PATH', 'JULIA_PROJECT']],
  [/^java$/, ['CLASSPATH']],
  [/^matlab$/, ['MATLABPATH']],
]

/** Nearly any program sorts, and writes numbers and times, by these. */
export const LOCALE_VARIABLES = ['LANG', 'LC_ALL', 'LC_COLLATE', 'LC_CTYPE', 'LC_NUMERIC', 'LC_TIME', 'TZ']

/** Those that list the folders in which it looks for libraries. */
export function libraryListsOf(program: string): string[] {
  return LIBRARY_LISTS.find(([pattern]) => pattern.test(program))?.[1] ?? []
}

/** The files in `folder` that `python -m NAME` loads. */
export function modulesRunBy([program = '', ...args]: string[], folder: string): string[] {
  const name = /^python[\d.]*$/.test(basename(program)) && args.includes('-m') && args[args.indexOf('-m') + 1]
  return name && isKnown(folder + name) ? modulesUnder(folder, [`${name}.__main__`]) : []
}

/** The text of a source file, and of the Python modules beside it that it imports. */
export function codeOf(file: string, imported = importedBy(file)): string {
  return SOURCE_FILE.test(file) ? [file, ...imported].map((each) => smallTextOf(each) ?? '').join('\n') : ''
}

/** The modules that a source file imports, and the settings that these name, if it runs in `folder`. */
export function filesLoadedBy(file: string, folder: string): string[] {
  const imported = importedBy(file)
  const settings = namesIn(codeOf(file, imported)).filter((name) => SETTINGS_FILE.test(name))
  return [...imported, ...settings.map((name) => resolve(folder, name)).filter(isFile)]
}

/** What a source file imports or names in the folder above its own. */
export function filesAbove(file: string): string[] {
  const code = (SOURCE_FILE.test(file) && smallTextOf(file)) || ''
  if (!CLIMBS.test(code)) return []
  const above = dirname(dirname(file))
  const named = namesIn(code).flatMap((name) => (/^\w/.test(name) ? matchesOf(resolve(above, name)) : []))
  return [...(code.includes('sys.path') ? modulesUnder(above, importsIn(code)) : []), ...named]
}

function importedBy(file: string): string[] {
  return file.endsWith('.py') ? modulesUnder(dirname(file), importsIn(smallTextOf(file) ?? '')) : []
}

function namesIn(code: string): string[] {
  return [...new Set(withoutComments(code).match(FILE_NAMES))]
}

function withoutComments(code: string): string {
  return code.replace(/^[ \t]*#.*/gm, '')
}

export function variablesReadIn(code: string): string[] {
  return Array.from(code.matchAll(READS), ([, quoted, bare]) => quoted ?? bare ?? '')
}

/** The rest of `folder` travels, so only these could be missed by code that names them. */
export function privateFilesNamedIn(code: string, folder: string): string[] {
  const loadsDotenv = /\b(load_dotenv|dotenv_values)\(/.test(withoutComments(code))
  return [...namesIn(code), ...(loadsDotenv ? ['.env'] : [])]
    .map((name) => resolve(folder, name))
    .filter(
      (path) =>
        isWithin(path, folder) && (isFolder(path) ? mayBeKey(path, folder) : isFile(path) && isPrivate(path, folder)),
    )
}

/** The folders of `pip install --user` and of R's `install.packages` from which this code loads a package. */
export function userLibrariesOf(code: string, { venv, conda: [conda] }: ShellState): string[] {
  const isVisible = (folder: string): boolean =>
    !venv && (!conda || isFolder(join(conda, 'lib', basename(dirname(folder)))))
  const holding = (folders: string[], names: string[]): string[] =>
    folders.filter((folder) => names.some((name) => isFolder(join(folder, name)) || isFile(join(folder, `${name}.py`))))
  const ofPython = importsIn(code).flatMap((name) => name.split('.')[0] || [])
  const ofR = Array.from(code.matchAll(R_PACKAGE), ([, loaded, qualified]) => loaded ?? qualified ?? '')
  return [
    ...holding(matchesOf(`${homedir()}/.local/lib/python${WILDCARD}/site-packages`).filter(isVisible), ofPython),
    ...holding(matchesOf(`${homedir()}/R/${WILDCARD}-library/${WILDCARD}`), ofR),
  ]
}
