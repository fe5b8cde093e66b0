/** A remote worker's folder. One process uses it at a time, and it holds the key by which one site knows the worker. */
import { existsSync, mkdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import type { SiteId } from '../../../../protocols/ids.ts'
import { writeDurably } from '../../../base/durable-file.ts'
import { ActionError, errorMessage, InputError } from '../../../base/errors.ts'
import type { SiteFolder } from '../../../base/site-folder.ts'
import { lockFolder, lockHolder } from '../../../execution/processes/folder-lock.ts'
import { formatSiteKey, generateSiteKey, parseSiteKey, type SiteKey } from '../../../net/trust/site-key.ts'

/** Locks the folder until this process exits. The key is on disk before any token is spent on it. */
export async function lockWorkerFolder({ root, config }: SiteFolder, node: SiteId): Promise<SiteKey> {
  if (existsSync(config)) throw new InputError(`${root} is a site's folder: give the worker its own with --dir`)
  try {
    mkdirSync(root, { recursive: true, mode: 0o700 })
  } catch (error) {
    throw new ActionError(`cannot make the worker's folder (${errorMessage(error)}): choose another with --dir`)
  }
  if (!lockFolder(root)) {
    throw new ActionError(
      `a worker is already running on ${root} (process ${lockHolder(root)?.pid}): stop it, or use another --dir`,
    )
  }
  const path = join(root, 'worker.json')
  if (!existsSync(path)) {
    writeDurably(path, JSON.stringify({ version: 1, node, key: formatSiteKey(await generateSiteKey()) }))
  }
  const identity = readIdentity(path)
  if (identity.node !== node) throw new InputError(`${root} belongs to a worker of another site: use another --dir`)
  return identity.key
}

function readIdentity(path: string): { node: unknown; key: SiteKey } {
  try {
    const { node, key } = JSON.parse(readFileSync(path, 'utf8'))
    return { node, key: parseSiteKey(key) }
  } catch (error) {
    throw new ActionError(`cannot read ${path} (${errorMessage(error)}): delete it, and join with a new token`)
  }
}
