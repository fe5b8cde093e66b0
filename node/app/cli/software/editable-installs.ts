/**
 * Selects the code that an environment imports from the user's projects, through .pth files and the finder modules that
 * those load. The rest of a project, with its data, history and secrets, stays at home.
 */
import { basename, dirname, join, resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { isWithin } from '../../../../protocols/mount-rules.ts'
import { orElse } from '../../../base/errors.ts'
import { isFile, isFolder, isSiteFolder, namesOf, realPathOf, textOf } from '../../../base/optional-files.ts'
import { kindOf } from '../../software/environments.ts'
import type { Filter, Selection } from '../../software/selection.ts'
import { isPackage, MODULE_FILE, modulesUnder } from './python-imports.ts'

const ROLE = 'an editable install'
const IDENTIFIER = /^[\p{L}_][\p{L}\w]*$/u
export const METADATA = /\.(egg|dist)-info$/
const QUOTED_PATH = /(['"])(\/.*?)\1/g
/** Folders of a project that may look like packages. Only the modules that are imported from them travel. */
const SELDOM_INSTALLED = /^(tests?|docs?|data|datasets?|results?|outputs?|examples?|notebooks?|build|dist)$/
const NOT_CODE = /^(\.(?!libs$).*|__pycache__)$/
/** How far down a folder without __init__.py is searched for code. */
const NAMESPACE_DEPTH = 3

export function selectEditableInstalls(siteFolders: string[], selection: Selection, owner: string): void {
  const pending = new Set(siteFolders)
  const select = (folder: string, takes?: Filter): void =>
    selection.add(folder, { owner, takes, role: ROLE, isEdited: takes !== undefined })
  /** A module cannot be mounted alone, so its folder is, with nothing else in it. */
  const selectFile = (file: string): void => select(dirname(file), (path) => path === basename(file))
  const hasTravelled = (path: string): boolean => {
    selection.addSpelling(path)
    return selection.travels(realPathOf(path) ?? path) && !selection.isRoot(realPathOf(path) ?? path)
  }

  for (const site of pending) {
    const { searched, mapped } = pathsNamedIn(site)
    for (const path of searched.filter((path) => !hasTravelled(path) && !pending.has(path))) {
      if (isFile(path)) selectFile(path)
      else if (/(^(site|dist)-packages|\.egg)$/.test(basename(path))) {
        select(path)
        pending.add(path)
      } else if (isFolder(path)) {
        const parts = importedPartsOf(path, declaredNames(site, path))
        if ([...parts.keys()].some((name) => isFile(join(path, name)))) select(path, together(parts))
        else for (const [name, takes] of parts) select(join(path, name), takes)
      }
    }
    for (const path of mapped.filter((path) => !hasTravelled(path))) {
      const folder = basename(path) === '__init__.py' ? dirname(path) : path
      if (isFolder(folder)) select(folder, isPackage(folder) ? packageFilter(folder) : namespaceFilter(folder))
      // setuptools names a module without its suffix.
      for (const name of namesOf(dirname(folder))) {
        const isNamed = name === basename(folder) || name.startsWith(`${basename(folder)}.`)
        if (isNamed && MODULE_FILE.test(name)) selectFile(join(dirname(folder), name))
      }
    }
  }
}

/** The folders that go on Python's path, and the packages and modules that a finder loads from where they lie. */
function pathsNamedIn(site: string): { searched: string[]; mapped: string[] } {
  const found = { searched: new Set<string>(), mapped: new Set<string>() }
  const quotedIn = (code: string): string[] =>
    Array.from(code.matchAll(QUOTED_PATH), ([, , path = '']) => resolve(path))
  for (const name of namesOf(site).filter((name) => /\.(pth|egg-link)$/.test(name))) {
    const lines = textOf(join(site, name))
      .split('\n')
      .map((line) => line.trimEnd())
    for (const line of name.endsWith('.pth') ? lines : lines.slice(0, 1)) {
      if (line === '' || line.startsWith('#')) continue
      const module = /^import[ \t]+(\w+)/.exec(line)?.[1]
      if (!module) found.searched.add(resolve(site, line))
      else if (/addsitedir|sys\.path\./.test(line)) for (const path of quotedIn(line)) found.searched.add(path)
      else if (/editable|^_\w+$/.test(module) && module !== '_virtualenv') {
        for (const path of quotedIn(textOf(join(site, `${module}.py`)))) if (path !== '/') found.mapped.add(path)
      }
    }
  }
  return { searched: [...found.searched], mapped: [...found.mapped] }
}

/** The top-level names of the distributions that were installed from this folder, or from one above it. */
function declaredNames(site: string, folder: string): Set<string> {
  const isFromHere = (info: string): boolean =>
    orElse(false, () => isWithin(folder, resolve(fileURLToPath(JSON.parse(textOf(join(info, 'direct_url.json'))).url))))
  const infosIn = (parent: string): string[] =>
    namesOf(parent).flatMap((name) => (METADATA.test(name) ? join(parent, name) : []))
  const infos = [...infosIn(folder), ...infosIn(site).filter(isFromHere)]
  const names = infos.flatMap((info) => [
    basename(info).split(/[-.]/)[0] ?? '',
    ...textOf(join(info, 'top_level.txt')).split(/\s+/),
  ])
  return new Set(names.flatMap((name) => [name, name.toLowerCase()]))
}

/** The entries of a folder on Python's path that travel, each with a filter for what is in it. */
function importedPartsOf(root: string, declared: Set<string>): Map<string, Filter> {
  const names = namesOf(root)
  // Beside its packages, a project's own folder holds scripts and settings that nobody installs.
  const isProject = names.some((name) => /^(pyproject\.toml|setup\.(py|cfg))$/.test(name))
  const parts = new Map<string, Filter>()
  for (const name of names) {
    const path = join(root, name)
    const module = MODULE_FILE.exec(name)?.[1]
    if (METADATA.test(name) || (module && (!isProject || declared.has(module)))) parts.set(name, () => true)
    else if (!IDENTIFIER.test(name) || !isFolder(path) || !packageFilter(root)(name)) continue
    else if (SELDOM_INSTALLED.test(name) && !(declared.has(name) && isPackage(path))) continue
    else if (isPackage(path)) parts.set(name, packageFilter(path))
    else if ((!isProject || declared.has(name)) && holdsCode(path, NAMESPACE_DEPTH))
      parts.set(name, namespaceFilter(path))
  }

  const modules = [...parts].flatMap(([name, takes]) => modulesOf(root, name, takes))
  const imported = modulesUnder(root, modules).map((file) => file.slice(root.length + 1))
  for (const name of new Set(imported.map((path) => path.split('/')[0] ?? ''))) {
    const isOnTheWay: Filter = (path) => imported.some((file) => isWithin(file, `${name}/${path}`))
    if (!parts.has(name) && names.includes(name)) parts.set(name, isOnTheWay)
  }
  return parts
}

/** The dotted names of the modules that travel of one entry of `root`. */
function modulesOf(root: string, top: string, takes: Filter, inner = ''): string[] {
  const path = join(top, inner)
  if (path.endsWith('.py')) return [path.slice(0, -'.py'.length).replaceAll('/', '.')]
  const folder = join(root, path)
  if (
    !IDENTIFIER.test(basename(path)) ||
    (inner !== '' && realPathOf(folder) !== join(realPathOf(join(root, top)) ?? '', inner))
  )
    return []
  return namesOf(folder).flatMap((name) =>
    takes(join(inner, name)) ? modulesOf(root, top, takes, join(inner, name)) : [],
  )
}

function together(parts: Map<string, Filter>): Filter {
  return (path) => {
    const [name = '', ...inner] = path.split('/')
    return parts.has(name) && (inner.length === 0 || parts.get(name)?.(inner.join('/')) === true)
  }
}

/** A package travels with the files that it reads from beside its code. */
function packageFilter(root: string): Filter {
  return (path) => {
    const full = join(root, path)
    return !NOT_CODE.test(basename(path)) && !(isFolder(full) && (kindOf(full) !== 'folder' || isSiteFolder(full)))
  }
}

/** Any folder can be imported, a folder of data too. So without __init__.py, only its code and its packages travel. */
function namespaceFilter(root: string): Filter {
  const isAllowed = packageFilter(root)
  return (path) => {
    const parts = path.split('/')
    const isInPackage = parts.some((_, at) => isPackage(join(root, ...parts.slice(0, at + 1))))
    return (
      isAllowed(path) &&
      (isInPackage || MODULE_FILE.test(basename(path)) || holdsCode(join(root, path), NAMESPACE_DEPTH))
    )
  }
}

function holdsCode(folder: string, depth: number): boolean {
  if (depth === 0 || !IDENTIFIER.test(basename(folder))) return false
  const names = namesOf(folder)
  return names.some((name) => MODULE_FILE.test(name)) || names.some((name) => holdsCode(join(folder, name), depth - 1))
}
