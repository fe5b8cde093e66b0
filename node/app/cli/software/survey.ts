/** Works out all that must travel for the folders of software that a job names, and lists it. */
import { accessSync, constants } from 'node:fs'
import { resolve } from 'node:path'
import { LIMITS } from '../../../../protocols/limits.ts'
import { type Software, whyNotMountable } from '../../../../protocols/software.ts'
import { InputError } from '../../../base/errors.ts'
import { whyUnreadable } from '../../../documents/text-file.ts'
import { withHome } from '../home-path.ts'
import { type Activation, activationOf } from './activation.ts'
import { kindOf } from './environments.ts'
import { folderEntries, type Listing } from './folder-entries.ts'
import { isFile, isFolder, realPathOf } from './optional-files.ts'
import { Selection } from './selection.ts'
import type { Written } from './software-request.ts'

export interface Survey {
  /** The named folders come first, in their order. */
  mounts: (Omit<Software, 'tree'> & { listing: Listing })[]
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
    selection.add(path, { owner: root })
    if (!named.some((other) => other.root === root)) named.push({ path, root, ...activationOf(path, place) })
  }
  assertMountable(selection, place)

  const survey: Survey = { mounts: [], named: [], along: [] }
  const others: Survey['mounts'] = []
  for (const { path, root, variables, searchPaths } of named) {
    const folders = selection.folders.filter(({ owner }) => owner === root)
    const listings = folders.map(({ root, takes }) => folderEntries(root, { place, takes, selection }))
    const [own] = listings
    if (!own) continue
    const mounts = listings.flatMap((listing) => selection.pathsOf(listing.root).map((path) => ({ path, listing })))
    const main = mounts.find((mount) => mount.path === path) ?? { path: root, listing: own }
    survey.mounts.push({ ...main, ...(Object.keys(variables).length > 0 && { variables }), searchPaths })
    others.push(...mounts.filter((mount) => mount.path !== main.path))
    survey.named.push(`the ${kindOf(root)} ${path}`)
    survey.along.push(
      ...folders.flatMap(({ root, role }) => (role ? `${root} (${role})` : [])),
      ...listings.flatMap(({ followed }) => followed.map((folder) => `${folder} (linked)`)),
    )
  }
  survey.mounts.push(...others)
  return survey
}

async function folderAt(path: string, place: string): Promise<string> {
  if (isFile(path)) {
    throw new InputError(`${place}: ${path} is a file: name a folder or an environment.yml, or send it with --inputs`)
  }
  if (!isFolder(path)) throw new InputError(`${place}: there is no folder ${path}: check the path`)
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
