/**
 * The folders of `tes.paths`, as one user reaches them. The node reads and writes there with its own rights, while others
 * may be changing what lies there. So a path is first freed of its links and checked, and what has then been opened must
 * prove to be that very path. That proof takes Linux. Elsewhere only the owner's tasks run.
 */
import { randomUUID } from 'node:crypto'
import { constants } from 'node:fs'
import { type FileHandle, mkdir, open, readlink, realpath, rename, rm, writeFile } from 'node:fs/promises'
import { basename, dirname, join, resolve } from 'node:path'
import { isWithin } from '../../../protocols/mount-rules.ts'
import type { SiteConfig } from '../../../protocols/site-config.ts'
import { foldersOf } from '../../../protocols/tes-storage.ts'
import { ActionError, errorCode } from '../../base/errors.ts'
import type { SiteFolder } from '../../base/site-folder.ts'
import { ForbiddenError } from '../service/errors.ts'

export interface PathComponents {
  config: Pick<SiteConfig, 'name' | 'tes'>
  folder: Pick<SiteFolder, 'root'>
}

export interface Opened {
  handle: FileHandle
  /** Leads to what was opened, whatever is renamed meanwhile, and also in a child process. */
  pin: string
}

export class AllowedPaths {
  readonly #site: PathComponents
  readonly #roots: string[]
  #real: Promise<string[]> | undefined

  constructor(site: PathComponents, user: string) {
    this.#site = site
    this.#roots = foldersOf(site.config.tes.paths, user)
  }

  /** The path without its links. It need not exist. */
  async resolve(path: string): Promise<string> {
    this.#real ??= Promise.all([this.#site.folder.root, ...this.#roots].map(withoutLinks))
    const [siteFolder = '', ...roots] = await this.#real
    const real = await withoutLinks(resolve(path))
    if (!roots.some((root) => isWithin(real, root))) {
      const fix = roots.length > 0 ? `use a path in ${this.#roots.join(' or ')}, or ask` : 'ask'
      throw new ForbiddenError(
        `${path} leads outside tes.paths: ${fix} the owner of ${this.#site.config.name} to add its folder in site.yaml`,
      )
    }
    if (isWithin(real, siteFolder))
      throw new ForbiddenError(`${path} is in the site's own folder, which no task reaches`)
    return real
  }

  async read<T>(path: string, use: (opened: Opened) => Promise<T>): Promise<T> {
    return withOpened(await this.resolve(path), use)
  }

  async makeFolder(path: string): Promise<void> {
    await using(await openFolder(await this.resolve(path)), async () => {})
  }

  /** The file appears whole, in place of any other, and is on disk once this resolves. */
  async write(path: string, content: AsyncIterable<Uint8Array>, mode: number): Promise<void> {
    const real = await this.resolve(path)
    await using(await openFolder(dirname(real)), async ({ handle, pin }) => {
      const unfinished = join(pin, `.peerbatch-${randomUUID()}`)
      try {
        const file = await open(unfinished, 'wx', mode)
        await writeFile(file, content)
          .then(() => file.sync())
          .finally(() => file.close())
        await rename(unfinished, join(pin, basename(real)))
      } catch (error) {
        await rm(unfinished, { force: true })
        throw error
      }
      await handle.sync()
    })
  }
}

/** `real` is a path that `resolve` gave. */
export async function withOpened<T>(real: string, use: (opened: Opened) => Promise<T>): Promise<T> {
  return using(await openExactly(real), use)
}

/** From where the path cannot be followed any further, it is kept as written. */
function withoutLinks(path: string): Promise<string> {
  return realpath(path).catch(async () => join(await withoutLinks(dirname(path)), basename(path)))
}

/** It does not wait for a named pipe's writer. */
async function openExactly(real: string): Promise<Opened> {
  const handle = await open(real, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK)
  if (process.platform !== 'linux') return { handle, pin: real }
  const pin = `/proc/${process.pid}/fd/${handle.fd}`
  if ((await readlink(pin)) === real) return { handle, pin }
  await handle.close()
  throw new ActionError(`${real} was moved while it was being opened: try again`)
}

/** Makes it if need be, with the folders above it. */
async function openFolder(real: string): Promise<Opened> {
  try {
    return await openExactly(real)
  } catch (error) {
    if (errorCode(error) !== 'ENOENT') throw error
  }
  await using(await openFolder(dirname(real)), async ({ handle, pin }) => {
    await mkdir(join(pin, basename(real)), { recursive: true })
    await handle.sync()
  })
  return openExactly(real)
}

function using<T>(opened: Opened, use: (opened: Opened) => Promise<T>): Promise<T> {
  return use(opened).finally(() => opened.handle.close())
}
