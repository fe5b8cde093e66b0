/** A folder that outputs are delivered to. Its owner's links in it are followed only as far as they stay inside. */

import { existsSync, lstatSync, mkdirSync, mkdtempSync, realpathSync, renameSync, statSync } from 'node:fs'
import { basename, dirname, join, relative, resolve } from 'node:path'
import { isWithin } from '../../protocols/mount-rules.ts'
import { foldersAbove, withFoldersAbove } from '../../protocols/tree.ts'
import { getOrAdd } from '../../src/model/collections/multimap.ts'
import { orElse } from '../base/errors.ts'
import { mayBeKey } from '../base/private-files.ts'
import { siteFolder } from '../base/site-folder.ts'
import type { Journal } from './journal.ts'
import type { DeliveryOrder } from './order.ts'

const HIDDEN_FOLDER = '.replaced-'

export class TargetFolder {
  /** Without links. */
  readonly root: string
  /** The folders that were made here. */
  readonly made = new Set<string>()
  readonly #hiddenFolder: string
  readonly #homes: string[]
  readonly #software: string[]
  readonly #protections = new Map<string, boolean>()
  readonly #journal: Journal
  readonly #onlyNew: boolean
  readonly #realPaths = new Map<string, string | undefined>()

  /** With `onlyNew`, nothing is moved aside. */
  constructor(path: string, { jobId, homes, software }: DeliveryOrder, journal: Journal, onlyNew = false) {
    if (mkdirSync(path, { recursive: true })) this.made.add(realpathSync(path))
    this.root = realpathSync(path)
    this.#hiddenFolder = join(this.root, `${HIDDEN_FOLDER}${new Date().toISOString().slice(0, 10)}-${jobId}`)
    const real = (folder: string): string => orElse(folder, () => realpathSync(folder))
    this.#homes = homes.map(real)
    this.#software = software.map(real)
    this.#journal = journal
    this.#onlyNew = onlyNew
    this.#realPaths.set('.', this.root)
  }

  /** Where a file belongs, once the folders above it are made. Undefined if it is withheld. */
  async placeOf(path: string): Promise<string | undefined> {
    const folder = await this.makeFolder(dirname(path))
    const place = folder && join(folder, basename(path))
    return place && !this.#isWithheld(place) ? place : undefined
  }

  /** As `placeOf`. A file in its way is moved aside. */
  async makeFolder(path: string): Promise<string | undefined> {
    if (!this.#realPaths.has(path)) {
      const place = await this.placeOf(path)
      this.#realPaths.set(path, place && (await this.#enter(place)))
    }
    return this.#realPaths.get(path)
  }

  isKey(place: string): boolean {
    return mayBeKey(place, this.root)
  }

  /** A later job's inputs would follow such a link, and take what it leads to to a host. */
  leadsToSecret(place: string, link: string): boolean {
    const named = resolve(dirname(place), link)
    const target = orElse(named, () => realpathSync(named))
    if (this.#software.some((folder) => isWithin(target, folder))) return false
    const isProtected = (step: string): boolean => !isWithin(place, step) && this.#isProtected(step)
    return mayBeKey(target, dirname(place)) || withFoldersAbove(target).some(isProtected)
  }

  async moveAside(place: string): Promise<void> {
    const path = relative(this.root, place)
    const folder = this.#hiddenFolderFor(path)
    await this.#journal.add({ type: 'moved', path: place, folder: this.#hiddenFolder })
    mkdirSync(dirname(join(folder, path)), { recursive: true })
    renameSync(place, join(folder, path))
  }

  async #enter(place: string): Promise<string | undefined> {
    const stats = lstatSync(place, { throwIfNoEntry: false })
    if (stats?.isDirectory()) return place
    if (stats?.isSymbolicLink() && orElse(false, () => statSync(place).isDirectory())) {
      const real = realpathSync(place)
      if (isWithin(real, this.root)) return this.#isWithheld(real) ? undefined : real
      throw new Error(`${place} is a link that leads out of ${this.root}: name it in deliver, or put a folder there`)
    }
    if (stats && (this.#onlyNew || this.isKey(place))) return undefined
    if (stats) await this.moveAside(place)
    mkdirSync(place)
    this.made.add(place)
    return place
  }

  #isWithheld(place: string): boolean {
    return withFoldersAbove(place).some(
      (path) => path.length > this.root.length && getOrAdd(this.#protections, path, () => this.#isProtected(path)),
    )
  }

  /** A host makes the outputs, and must not get to run code at home through what no task has reason to write. */
  #isProtected(path: string): boolean {
    const name = basename(path).toLowerCase()
    const isSetting = name.startsWith('.') && this.#homes.includes(dirname(path))
    const isSite = existsSync(siteFolder(path).key)
    return name === '.git' || name.startsWith(HIDDEN_FOLDER) || isSetting || isSite || this.#software.includes(path)
  }

  /** One job's tasks may each move a file of the same name. */
  #hiddenFolderFor(path: string): string {
    const kindAt = (inner: string): string | undefined => {
      const stats = lstatSync(join(this.#hiddenFolder, inner), { throwIfNoEntry: false })
      return stats && (stats.isDirectory() ? 'folder' : 'other')
    }
    const isFree = !['.', ...foldersAbove(path)].some((folder) => kindAt(folder) === 'other') && !kindAt(path)
    return isFree ? this.#hiddenFolder : mkdtempSync(join(this.#hiddenFolder, 'again-'))
  }
}
