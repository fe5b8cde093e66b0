/**
 * Gets the images of TES tasks into the site's files. A tag is looked up for every task, and the image is pulled and
 * packed only if it has changed. Tasks that want it at the same time share that work. The unpacked image is removed
 * once it is packed, so all that stays counts against the site's quota.
 */
import { randomUUID } from 'node:crypto'
import { on } from 'node:events'
import { join } from 'node:path'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { Worker } from 'node:worker_threads'
import { raceSignal } from 'race-signal'
import type { Blob } from '../../../protocols/files.ts'
import type { Pack, PackedTree } from '../../../protocols/software.ts'
import { OWNER } from '../../../protocols/users.ts'
import { getOrAdd } from '../../../src/model/collections/multimap.ts'
import { InputError } from '../../base/errors.ts'
import { packagePath } from '../../base/package-path.ts'
import { Semaphore } from '../../base/semaphore.ts'
import type { SiteFolder } from '../../base/site-folder.ts'
import { removeTree } from '../../execution/task-files/remove-tree.ts'
import { indexOf } from '../../files/packs/tree-index.ts'
import { UPLOADS } from '../../site/storage.ts'
import type { Call } from '../service/access.ts'
import { withOpened } from './allowed-paths.ts'
import { failedTo } from './failures.ts'
import type { ImageFacts, ImageMessage, ImageRequest } from './image-thread.ts'
import type { TaskImage } from './task-job.ts'
import { storeBytes, type UploadComponents } from './uploads.ts'

const THREAD = packagePath('dist/bundles/command/image-thread.js')
const THREADS_AT_ONCE = 4
const IMAGES_REMEMBERED = 100

export type ImageComponents = UploadComponents & { folder: Pick<SiteFolder, 'images'> }

interface PackedImage extends ImageFacts {
  tree: PackedTree
  packs: Pack[]
}

export class Images {
  readonly #site: ImageComponents
  readonly #stopping: AbortSignal
  readonly #threads = new Semaphore(THREADS_AT_ONCE)
  readonly #underway = new Map<string, Promise<PackedImage>>()
  readonly #packed = new Map<string, PackedImage>()
  /** Of what a crash left. */
  readonly #cleared: Promise<void>

  constructor(site: ImageComponents, stopping: AbortSignal) {
    this.#site = site
    this.#stopping = stopping
    this.#cleared = removeTree(site.folder.images).catch(() => {})
  }

  /** Its files then count as the caller's uploads. A pull goes on when the call ends, as other tasks may wait for it. */
  async obtain(name: string, source: ImageRequest['source'], call: Call): Promise<TaskImage & { remarks: string[] }> {
    const { storage, clock } = this.#site
    const { user } = call.caller
    const isAnonymous = user !== OWNER
    const key = JSON.stringify([source, isAnonymous])
    const underway = getOrAdd(this.#underway, key, () =>
      this.#threads
        .hold(this.#stopping, () => this.#refresh(key, source, isAnonymous))
        .finally(() => this.#underway.delete(key)),
    )
    const { tree, packs, variables, arch, ...outline } = await raceSignal(underway, call.signal)
    for (const { sha256 } of [tree, ...packs]) {
      if (storage.userFiles.has(user, sha256)) continue
      storage.onUploaded(user, sha256, clock.nowMs())
      await nextTurn(undefined, { signal: call.signal })
    }
    return { ...outline, image: { name, tree, variables, arch } }
  }

  /** Resolves once no thread is left, after the node has begun to stop. */
  async stopped(): Promise<void> {
    await Promise.allSettled([this.#cleared, ...this.#underway.values()])
  }

  async #refresh(key: string, source: ImageRequest['source'], isAnonymous: boolean): Promise<PackedImage> {
    const last = this.#packed.get(key)
    const known = last && this.#keep([last.tree, ...last.packs]) ? last : undefined
    await this.#cleared
    const cache = join(this.#site.folder.images, randomUUID())
    const pack = (from: ImageRequest['source']): Promise<PackedImage> =>
      this.#runThread({ source: from, cache, isAnonymous, known: known?.version }, known).finally(() =>
        removeTree(cache),
      )
    const image = await (typeof source === 'string' ? withArchive(source, pack) : pack(source))
    this.#packed.delete(key)
    this.#packed.set(key, image)
    const [oldest] = this.#packed.keys()
    if (oldest && this.#packed.size > IMAGES_REMEMBERED) this.#packed.delete(oldest)
    return image
  }

  /** Whether all of these are still here. They stay until a job holds them. */
  #keep(blobs: Blob[]): boolean {
    const { storage } = this.#site
    const hashes = blobs.map(({ sha256 }) => sha256)
    storage.pin(UPLOADS, hashes)
    return hashes.every((sha256) => storage.blobs.touch(sha256) !== undefined)
  }

  async #runThread(request: ImageRequest, known: PackedImage | undefined): Promise<PackedImage> {
    const thread = new Worker(THREAD, { workerData: request })
    const packs: Pack[] = []
    try {
      for await (const [message] of on(thread, 'message', { signal: this.#stopping }) as AsyncIterable<
        [ImageMessage]
      >) {
        if (message.type === 'refused') throw new InputError(message.reason)
        if (message.type === 'unchanged') break
        if (message.type === 'done') {
          const { tree, bytes } = indexOf(packs)
          await storeBytes(this.#site, OWNER, bytes, tree)
          return { ...message.facts, tree, packs }
        }
        packs.push(message.pack)
        await storeBytes(this.#site, OWNER, message.bytes, message.pack)
        thread.postMessage('stored')
      }
      return known as PackedImage
    } finally {
      await thread.terminate()
    }
  }
}

/** `use` gets a path to the file that was checked, so a link that takes its place meanwhile is not followed. */
function withArchive(real: string, use: (path: string) => Promise<PackedImage>): Promise<PackedImage> {
  return withOpened(real, async ({ pin }) => {
    const named = (text: string): string => text.replaceAll(pin, () => real)
    const image = await use(pin).catch((error: unknown) => {
      throw error instanceof InputError ? new InputError(named(error.message)) : error
    })
    return { ...image, remarks: image.remarks.map(named) }
  }).catch(failedTo(`read ${real}`))
}
