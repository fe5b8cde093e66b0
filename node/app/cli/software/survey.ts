/** Works out all that must travel for the folders of software that a job names, and lists it. */
import { accessSync, constants } from 'node:fs'
import { resolve } from 'node:path'
import { LIMITS } from '../../../../protocols/limits.ts'
import { isWithin } from '../../../../protocols/mount-rules.ts'
import { type Software, whyNotMountable } from '../../../../protocols/software.ts'
import { InputError } from '../../../base/errors.ts'
import { isFile, isFolder, realPathOf } from '../../../base/optional-files.ts'
import type { Written } from '../../../documents/drafts/software-request.ts'
import { whyUnreadable } from '../../../documents/text-file.ts'
import { kindOf } from '../../software/environments.ts'
import { Selection } from '../../software/selection.ts'
import { withHome } from '../home-path.ts'
import { type Activation, activationOf } from './activation.ts'
import { METADATA } from './editable-installs.ts'
import { type Listing, listingOf, withEntries } from './listing.ts'
import { platformOf, withoutStrays } from './programs.ts'
import { ownPartOf, selectForPython } from './python-environment.ts'
import { LIBRARY_FOLDER, librariesFor, libraryEntries, shellLibraryFolders } from './shared-libraries.ts'

type Mount = Omit<Software, 'tree'> & { listing: Listing }

export interface Survey {
  /** The named folders come first, in their order. */
  mounts: Mount[]
  /** For submit's remark: what was named, and what goes along. */
  named: string[]
  along: string[]
}

interface NamedFolder extends Activation {
  path: string
  root: string
}

export async function surveyFolders({ value, folder, place }: Written<string[]>): Promise<Survey> {
  const selection = new Selection()
  const named: NamedFolder[] = []
  for (const written of value) {
    const path = await folderAt(resolve(folder, withHome(written)), place)
    const root = realPathOf(path) ?? path
    selection.add(path, { owner: root, takes: ownPartOf(root) })
    if (!named.some((other) => other.root === root)) named.push({ path, root, ...activationOf(path, place) })
  }
  for (const { root, variables } of named) {
    Object.assign(variables, selectForPython({ selection, owner: root, place }, variables))
  }
  assertMountable(selection, place)

  const parts = named.map((folder) => surveyOne(folder, selection, place))
  return {
    mounts: [...parts.map(({ own }) => own), ...parts.flatMap(({ others }) => others)],
    named: named.map(({ path }) => `the ${kindOf(path)} ${path}`),
    along: parts.flatMap(({ along }) => along),
  }
}

/** Lists a named folder, and those that travel for its sake. Its own mount carries the variables and needs of them all. */
function surveyOne(
  { path, root, variables, searchPaths }: NamedFolder,
  selection: Selection,
  place: string,
): { own: Mount; others: Mount[]; along: string[] } {
  const list = (root: string): Listing => {
    const takes = selection.folders.find((folder) => folder.root === root)?.takes
    return listingOf(root, { place, takes, selection })
  }
  const companions = selection.folders.filter((folder) => folder.owner === root && folder.root !== root)
  const [bare, beside] = [list(root), companions.map(({ root }) => list(root))]
  const listings = [bare, ...beside]
  const bins = listings.flatMap(({ root }) => [root, `${root}/bin`])
  const programs = withoutStrays(
    listings.flatMap(({ programs }) => programs),
    bins,
  )
  const isConda = listings.some(({ root }) => kindOf(root) === 'conda environment')
  const libraries = librariesFor(programs, listings, selection, isConda)
  const listing = libraries.length > 0 ? withEntries(bare, libraryEntries(libraries)) : bare
  const libraryPath = new Set([
    ...(searchPaths.LD_LIBRARY_PATH ?? []),
    ...shellLibraryFolders()
      .flatMap((folder) => realPathOf(folder) ?? [])
      .filter((folder) => selection.travels(folder) && listings.some(({ root }) => isWithin(folder, root))),
    ...(libraries.length > 0 ? [`${root}/${LIBRARY_FOLDER}`] : []),
  ])

  const isProject = (path: string): boolean =>
    selection.folders.some((folder) => folder.root === path && folder.isEdited) && !isFile(`${path}/__init__.py`)
  const mounts = [listing, ...beside].flatMap((listing) =>
    selection
      .pathsOf(listing.root)
      .map((path) => ({ path, listing, ...(isProject(listing.root) && { partial: true }) })),
  )
  const own = {
    path: selection.pathsOf(root).includes(path) ? path : root,
    listing,
    ...(Object.keys(variables).length > 0 && { variables }),
    searchPaths: { ...searchPaths, ...(libraryPath.size > 0 && { LD_LIBRARY_PATH: [...libraryPath] }) },
    ...platformOf([...programs, ...libraries]),
  }
  const along = [
    ...companions.flatMap(({ root, role }) => (METADATA.test(root) ? [] : `${root} (${role})`)),
    ...listings.flatMap(({ followed }) => followed.map((folder) => `${folder} (linked)`)),
    ...(libraries.length > 0 ? [`${libraries.length} of this machine's libraries`] : []),
  ]
  return { own, others: mounts.filter((mount) => mount.path !== own.path), along }
}

async function folderAt(path: string, place: string): Promise<string> {
  if (isFile(path)) {
    if (/\.ya?ml$/i.test(path)) return (await import('./environment-file.ts')).buildEnvironment(path, place)
    throw new InputError(`${place}: ${path} is a file: name a folder or an environment.yml, or send it with --inputs`)
  }
  if (!isFolder(path)) {
    throw new InputError(
      `${place}: there is no ${path}: give the path of an environment, as \`conda env list\` shows it, or of a folder`,
    )
  }
  if (process.platform !== 'linux' && kindOf(path) !== 'folder') {
    throw new InputError(`${place}: only an environment for Linux can travel, and ${path} is not one: use --image`)
  }
  try {
    accessSync(path, constants.R_OK | constants.X_OK)
  } catch (error) {
    throw new InputError(`${place}: ${path}: ${whyUnreadable(error)}`)
  }
  return path
}

function assertMountable(selection: Selection, place: string): void {
  const paths = selection.folders.flatMap(({ root }) => selection.pathsOf(root))
  const problem = paths.map(whyNotMountable).find(Boolean)
  if (problem) throw new InputError(`${place}: ${problem}`)
  if (paths.length <= LIMITS.softwareFolders) return
  throw new InputError(
    `${place}: with what it needs from outside, that is ${paths.length} folders, and the limit is ` +
      `${LIMITS.softwareFolders}: name fewer, or install editable packages in the ordinary way`,
  )
}
