/** Reads a node's address and its owner's token from the site's folder. */
import { existsSync, readFileSync } from 'node:fs'
import { errorCode, errorMessage, InputError } from '../../base/errors.ts'
import { quoteIfNeeded } from '../../base/shell-words.ts'
import { type Endpoint, siteFolder } from '../../base/site-folder.ts'
import { UnreachableError } from './transport.ts'

export function endpointOfSite(dir: string): { url: string; ca?: string } {
  const { root, endpoint } = siteFolder(dir)
  const fix = `start it with \`peerbatch start --dir ${quoteIfNeeded(root)}\``
  const text = readIfPresent(dir, endpoint)
  if (text === undefined) throw new UnreachableError(`the node of ${root} is not running: ${fix}`)
  try {
    const { url, certificate }: Endpoint = JSON.parse(text)
    return { url: new URL(url).origin, ca: certificate }
  } catch (cause) {
    throw new UnreachableError(`${endpoint} does not hold the node's address: stop the node, and ${fix}`, { cause })
  }
}

export function tokenOfSite(dir: string): string {
  const { token } = siteFolder(dir)
  const text = readIfPresent(dir, token)
  if (text === undefined) throw new InputError(`${token} is missing: restore it from a backup, or give --token`)
  return text.trim()
}

function readIfPresent(dir: string, file: string): string | undefined {
  try {
    return readFileSync(file, 'utf8')
  } catch (error) {
    if (errorCode(error) !== 'ENOENT' && errorCode(error) !== 'ENOTDIR') {
      throw new InputError(`${errorMessage(error)}: run this as the site's owner, or give --url and --token`)
    }
    const { root, config } = siteFolder(dir)
    if (existsSync(config)) return undefined
    throw new InputError(
      `${root} is not a site's folder (it has no site.yaml): check the path, or run \`peerbatch init\``,
    )
  }
}
