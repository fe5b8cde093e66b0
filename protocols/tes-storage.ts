/** The entries of `tes.paths`: folders and address prefixes, in which `{user}` stands for a user's name. */
import { parseUrlPrefix } from './addresses.ts'
import { NotationError } from './units.ts'

const isFolder = (entry: string): boolean => entry.startsWith('/')
const forUser = (entry: string, user: string): string => entry.replaceAll('{user}', user)

export function parseTesPath(entry: string): string {
  const example = forUser(entry, 'user')
  const [unknown] = /\{[^/]*\}/.exec(example) ?? []
  if (unknown) throw new NotationError(`${unknown} stands for nothing: the only placeholder is {user}`)
  if (isFolder(entry)) return entry
  if (!/^(https?|s3):\/\//i.test(entry)) {
    throw new NotationError('expected the absolute path of a folder, or the start of an https:// or s3:// address')
  }
  // In a server's or a bucket's name, a user's name with a dot or an @ could name somebody else's.
  if (/^[^/]*\/\/[^/]*\{user\}/.test(entry)) {
    throw new NotationError('{user} must come after the server or the bucket, as in s3://lab/{user}/')
  }
  parseUrlPrefix(example)
  return entry
}

export function foldersOf(entries: string[], user: string): string[] {
  return entries.filter(isFolder).map((entry) => forUser(entry, user))
}

export function prefixesOf(entries: string[], user: string): string[] {
  return entries.filter((entry) => !isFolder(entry)).map((entry) => parseUrlPrefix(forUser(entry, user)))
}
